//! TLS for the HTTP client. Its own connector takes no verifier, and so refuses a self-signed certificate that is
//! marked as an authority, which is what `openssl req -x509` makes.

use std::io::{Read, Write};
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    StreamOwned,
};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use crate::{Result, SecretEntries};

#[allow(deprecated, reason = "the cluster's client uses ring too, and a second provider would confuse it")]
pub(crate) static CRYPTOGRAPHY: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// Trusts the system's authorities, and those of one Secret.
#[derive(Debug)]
pub(crate) struct Tls(Vec<CertificateDer<'static>>);

impl Tls {
    pub(crate) fn trusting(secret: &SecretEntries) -> Result<Self> {
        let Some(pem) = secret.text(&["ca.crt", "caFile"]) else { return Ok(Self(Vec::new())) };
        let own: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
        if own.is_empty() {
            return Err(secret.invalid("has a ca.crt without a certificate. Store it in PEM format"));
        }
        Ok(Self(own))
    }

    fn config(&self) -> std::result::Result<ClientConfig, Error> {
        let (trusted, mut roots): (Vec<_>, _) = ([&self.0[..], &SYSTEM_ROOTS].concat(), RootCertStore::empty());
        roots.add_parsable_certificates(trusted.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), CRYPTOGRAPHY.clone()).build();
        let chains = chains.map_err(|_| CertificateError::UnknownIssuer)?;
        let builder =
            ClientConfig::builder_with_provider(CRYPTOGRAPHY.clone()).with_safe_default_protocol_versions()?;
        Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, trusted }))
            .with_no_client_auth())
    }
}

#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

type Verdict<T> = std::result::Result<T, Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        match self.chains.verify_server_cert(presented, intermediates, name, ocsp, now) {
            // The period of validity has been checked before this.
            Err(Error::InvalidCertificate(CertificateError::Other(error)))
                if matches!(error.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
            {
                if !self.trusted.contains(presented) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

type Sent<T> = std::result::Result<T, ureq::Error>;

impl<Plain: Transport> Connector<Plain> for Tls {
    type Out = Either<Plain, Encrypted>;

    fn connect(&self, details: &ConnectionDetails<'_>, plain: Option<Plain>) -> Sent<Option<Self::Out>> {
        let plain = match plain {
            Some(plain) if details.needs_tls() => plain,
            other => return Ok(other.map(Either::A)),
        };
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|_| ureq::Error::HostNotFound)?;
        let mut connection = ClientConnection::new(self.config()?.into(), name)?;
        let mut socket = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(Encrypted { buffers, stream: Box::new(StreamOwned::new(connection, socket)) })))
    }
}

pub(crate) struct Encrypted {
    buffers: LazyBuffers,
    stream: Box<StreamOwned<ClientConnection, TransportAdapter>>,
}

impl std::fmt::Debug for Encrypted {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("TLS")
    }
}

impl Transport for Encrypted {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, count: usize, timeout: NextTimeout) -> Sent<()> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..count])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Sent<bool> {
        self.stream.sock.set_timeout(timeout);
        let count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
