//! A real OTLP receiver: gRPC on loopback.

use std::sync::{Arc, Mutex};

use ksync_testkit::servers::WebServer;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use tonic::transport::server::{Server, TcpIncoming};
use tonic::transport::{Identity, ServerTlsConfig};
use tonic::{Request, Response, Status};

pub(crate) struct Collector {
    pub(crate) address: std::net::SocketAddr,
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
        self.0.lock().unwrap().push_str(&format!("{:?}", request.get_ref()));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Collector {
    pub(crate) fn start() -> Self {
        Self::serving(Server::builder())
    }

    /// With a certificate under [`WebServer::authority`].
    pub(crate) fn start_with_tls() -> Self {
        let (chain, key) = WebServer::identity();
        Self::serving(
            Server::builder().tls_config(ServerTlsConfig::new().identity(Identity::from_pem(chain, key))).unwrap(),
        )
    }

    fn serving(mut server: Server) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()) }).unwrap();
        let (address, received) = (incoming.local_addr().unwrap(), Received::default());
        runtime.spawn(server.add_service(TraceServiceServer::new(received.clone())).serve_with_incoming(incoming));
        Self { address, received, _runtime: runtime }
    }

    /// Everything that has arrived, as `Debug` prints it.
    pub(crate) fn received(&self) -> String {
        self.received.0.lock().unwrap().clone()
    }
}
