//! Keeps connections to other executors open between fetches. Ballista gives its own pool to no other engine.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::Result;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::utils::GrpcClientConfig;
use parking_lot::Mutex;

/// A connection that has waited this long is closed at the next fetch.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The connections that no fetch is using. One whose fetch fails does not come back.
#[derive(Default)]
pub struct Connections(Arc<Mutex<Vec<Idle>>>);

struct Idle {
    peer: (String, u16, GrpcClientConfig),
    client: BallistaClient,
    since: Instant,
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").finish_non_exhaustive()
    }
}

#[async_trait]
impl BallistaClientPool for Connections {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        config: &GrpcClientConfig,
        endpoint: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> Result<PooledClient> {
        self.evict_idle().await;
        let peer = (host.to_owned(), port, config.clone());
        let waiting = self.0.lock().extract_if(.., |idle| idle.peer == peer).next();
        let client = match waiting {
            Some(idle) => idle.client,
            None => {
                BallistaClient::try_new(
                    host,
                    port,
                    config.max_message_size,
                    config.use_tls,
                    endpoint,
                    config.io_retries_times,
                    config.io_retry_wait_time_ms,
                    config.initial_connection_window_size,
                    config.initial_stream_window_size,
                )
                .await?
            }
        };
        let pool = self.0.clone();
        let give_back = move |client| pool.lock().push(Idle { peer, client, since: Instant::now() });
        Ok(PooledClient::new(client, Box::new(give_back)))
    }

    async fn evict_idle(&self) {
        self.0.lock().retain(|idle| idle.since.elapsed() < LONGEST_WAIT);
    }
}
