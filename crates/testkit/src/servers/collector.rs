//! A real OTLP receiver: gRPC on loopback.

use std::sync::Arc;

use anyhow::Result;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use parking_lot::Mutex;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::transport::{Identity, ServerTlsConfig};
use tonic::{Request, Response, Status};

use super::WebServer;

pub struct Collector {
    pub address: std::net::SocketAddr,
    received: Received,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Clone, Default)]
struct Received(Arc<Mutex<String>>);

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.0.lock().push_str(&format!("{:?}", request.get_ref()));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Collector {
    pub fn start() -> Self {
        crate::must(Self::serving(Ok(Server::builder())))
    }

    /// With a certificate under [`WebServer::authority`].
    pub fn start_with_tls() -> Self {
        let (chain, key) = WebServer::identity();
        crate::must(Self::serving(
            Server::builder().tls_config(ServerTlsConfig::new().identity(Identity::from_pem(chain, key))),
        ))
    }

    fn serving(server: Result<Server, tonic::transport::Error>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()) })?;
        let (address, received) = (incoming.local_addr()?, Received::default());
        runtime.spawn(server?.add_service(TraceServiceServer::new(received.clone())).serve_with_incoming(incoming));
        Ok(Self { address, received, _runtime: runtime })
    }

    /// Everything that has arrived, as `Debug` prints it.
    pub fn received(&self) -> String {
        self.received.0.lock().clone()
    }
}
