//! What Pods get from outside the cluster: images, and a way to one server.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};

use super::Cluster;
use crate::splice::forward;
use crate::wait::{PATIENCE, wait_until};

/// The node's address on the Pods' network.
pub(crate) const NODE_ADDRESS: &str = "10.244.0.1";
/// Connections to this port of the node come out of a socket in the cluster's folder.
pub(crate) const POD_PORT: u16 = 9080;

impl Cluster {
    /// Gives the node the images of an OCI or `docker save` archive.
    pub fn load_images(&self, archive: &[u8]) -> Result<()> {
        let (partial, whole) = (self.folder.file("images.partial"), self.folder.images_to_load());
        fs::write(&partial, archive)?;
        fs::rename(partial, &whole)?;
        wait_until("the images are loaded", PATIENCE, || if whole.exists() { Err("loading".into()) } else { Ok(()) })?;
        let error = fs::read_to_string(self.folder.image_error())?;
        ensure!(error.is_empty(), "cannot load the images: {error}");
        Ok(())
    }

    /// The address at which Pods now reach a server on the machine's loopback.
    pub(crate) fn expose(&self, server: SocketAddr) -> Result<String> {
        let record = self.folder.file("exposed");
        if fs::read_to_string(&record).ok() != Some(server.to_string()) {
            forward(&self.folder.pod_socket(), server.to_string())
                .context("this cluster's Pods have their one server")?;
            fs::write(record, server.to_string())?;
        }
        Ok(format!("{NODE_ADDRESS}:{POD_PORT}"))
    }
}
