//! Servers on tokio-rustls.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use compare::argument;
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::framed;

/// Without the buffer, rustls would ask the socket for 4 KiB at a time.
type Stream = tokio_rustls::server::TlsStream<BufReader<TcpStream>>;

pub fn serve<F>(buffer: usize, connection: fn(Stream, usize) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let acceptor = acceptor()?;
    crate::serve(move |stream| {
        // Each program bounds its own batches, and rustls's limit would cut one into many writes.
        let stream = BufReader::with_capacity(buffer, stream);
        let handshake = acceptor.accept_with(stream, |session| session.set_buffer_limit(None));
        async move { connection(handshake.await?, buffer).await }
    })
}

fn acceptor() -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_file(argument::<PathBuf>(3)?)?;
    let key = PrivateKeyDer::from_pem_file(argument::<PathBuf>(4)?)?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(Arc::new(config.with_single_cert(vec![certificate], key)?).into())
}

pub async fn echo(mut stream: Stream, buffer: usize) -> Result<()> {
    let mut bytes = Vec::with_capacity(buffer);
    while stream.read_buf(&mut bytes).await? != 0 {
        // A read yields one record, so those that are ready are gathered for one write.
        while bytes.len() < buffer {
            let ready = stream.read_buf(&mut bytes).now_or_never();
            let Some(1..) = ready.transpose()? else { break };
        }
        stream.write_all(&bytes).await?;
        stream.flush().await?;
        bytes.clear();
    }
    Ok(stream.shutdown().await?)
}

/// Split below the codec, so that the halves lock for each batch and not for each frame.
pub async fn frames(stream: Stream, buffer: usize) -> Result<()> {
    framed::echo_frames(tokio::io::split(stream), buffer).await
}
