//! Where the controller's logs and traces go.

use std::time::Duration;

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

const PROTOCOL_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
const ENDPOINT_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Holds the traces that are not sent yet.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub(crate) fn start(format: LogFormat) -> Result<Self> {
        let logs = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
        let logs = match format {
            LogFormat::Text => {
                logs.with_ansi(anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never).boxed()
            }
            LogFormat::Json => logs.json().flatten_event(true).boxed(),
        };
        let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,kube_client=off"));
        // The HTTP client would log the addresses of sinks, which are secret.
        let level = level.add_directive("ureq=off".parse()?);
        let is_wanted =
            ENDPOINT_VARIABLES.iter().any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()));
        let is_disabled =
            std::env::var("OTEL_SDK_DISABLED").is_ok_and(|value| value.trim().eq_ignore_ascii_case("true"));
        let mut protocols =
            PROTOCOL_VARIABLES.iter().filter_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
        // A platform may set this for every Pod, so it must not stop the controller.
        let unsupported = protocols.next().filter(|protocol| is_wanted && !is_disabled && protocol.trim() != "grpc");
        let provider = (is_wanted && !is_disabled && unsupported.is_none()).then(provider).transpose()?;
        // Only ksync's own spans, which hold names and no text.
        let own_spans = filter_fn(|metadata| metadata.is_span() && metadata.target().starts_with("ksync"));
        let traces = provider.as_ref().map(|provider| {
            tracing_opentelemetry::layer().with_tracer(provider.tracer("ksync")).with_filter(own_spans)
        });
        tracing_subscriber::registry().with(logs.with_filter(level)).with(traces).init();
        if let Some(protocol) = unsupported {
            tracing::warn!(
                "no traces are sent, because ksync cannot use the protocol {protocol}. Set OTEL_EXPORTER_OTLP_PROTOCOL to grpc"
            );
        }
        Ok(Self(provider))
    }

    /// Does not wait long: a collector that is down must not hold up a restart.
    pub(crate) fn finish(self) {
        if let Some(provider) = self.0 {
            let _ = provider.shutdown_with_timeout(Duration::from_secs(1));
        }
    }
}

fn provider() -> Result<SdkTracerProvider> {
    use opentelemetry_otlp::WithTonicConfig;
    let trusted = opentelemetry_otlp::tonic_types::transport::ClientTlsConfig::new().with_native_roots();
    let mut builder = opentelemetry_otlp::SpanExporter::builder().with_tonic();
    if uses_tls() {
        builder = builder.with_tls_config(trusted);
    }
    let exporter = builder.build().context("cannot export traces; check the OTEL_EXPORTER_OTLP_* variables")?;
    let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "ksync".to_owned());
    let exporter = Reporting { exporter, runtime: tokio::runtime::Handle::current() };
    // Batches leave from a thread of their own, and spans are dropped when its queue is full.
    Ok(SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name(name).build())
        .with_batch_exporter(exporter)
        .build())
}

/// A scheme decides; without one, the variables for plain text do.
fn uses_tls() -> bool {
    let first = |names: [&str; 2]| {
        names.into_iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    match first(ENDPOINT_VARIABLES).and_then(|endpoint| endpoint.parse::<http::Uri>().ok()?.into_parts().scheme) {
        Some(scheme) => scheme == http::uri::Scheme::HTTPS,
        None => first(["OTEL_EXPORTER_OTLP_TRACES_INSECURE", "OTEL_EXPORTER_OTLP_INSECURE"])
            .is_none_or(|value| !value.eq_ignore_ascii_case("true")),
    }
}

#[derive(Debug)]
struct Reporting {
    exporter: opentelemetry_otlp::SpanExporter,
    runtime: tokio::runtime::Handle,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        // The batch thread is outside the runtime, whose timers the exporter needs.
        let exported = self.runtime.block_on(self.exporter.export(batch));
        exported.inspect_err(|error| tracing::warn!("Failed to export traces: {error}"))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
