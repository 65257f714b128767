//! `/healthz` and `/readyz`.

use std::net::SocketAddr;
use std::time::Instant;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::RunError;
use crate::supervisor::Supervisor;

/// Serves in the background.
pub(crate) async fn start(address: SocketAddr, supervisor: &Supervisor) -> Result<(), RunError> {
    let cannot_listen = |cause| RunError::Listen { address, cause };
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    tracing::info!("serving /healthz and /readyz on http://{}", listener.local_addr().map_err(cannot_listen)?);
    let (for_liveness, for_readiness) = (supervisor.clone(), supervisor.clone());
    let routes = Router::new()
        // An API server that is down is no reason for a restart, so this does not ask it.
        .route("/healthz", get(async move || verdict(&for_liveness.stuck(Instant::now()))))
        .route("/readyz", get(async move || verdict(&for_readiness.blind_spots())));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

fn verdict(problems: &[String]) -> (StatusCode, String) {
    match problems {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}
