//! Runs blocking work on few threads. Each thread that stays busy comes to hold about 2 MiB of the allocator's.

use std::pin::pin;
use std::sync::LazyLock;
use std::time::Duration;

use ksync_api::{Failure, reason};
use tokio::sync::Semaphore;

use crate::error::Result;

/// What takes longer than this gives up its turn, and goes on beside the others. It is longer than a usual render, or
/// threads would pile up that only wait for a renderer.
const TURN: Duration = Duration::from_millis(200);

static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

/// For work that a cache mostly answers.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> ksync_source::Result<T> + Send + 'static,
) -> Result<T> {
    let (turn, mut task) = (TURNS.acquire().await, pin!(lengthy(work)));
    let early = tokio::time::timeout(TURN, &mut task).await;
    drop(turn);
    if let Ok(ended) = early { ended } else { task.await }
}

/// For work that waits for the network, and so would use up every turn that it got.
pub(crate) async fn lengthy<T: Send + 'static>(
    work: impl FnOnce() -> ksync_source::Result<T> + Send + 'static,
) -> Result<T> {
    Ok(on_own_thread(work).await?)
}

pub(crate) async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> ksync_source::Result<T> + Send + 'static,
) -> ksync_source::Result<T> {
    let span = tracing::Span::current();
    let crashed = |_| Failure::new(reason::RENDER_FAILED, "ksync crashed while reading this source. Please report it");
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(crashed)?
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[tokio::test]
    async fn work_that_hangs_keeps_no_other_from_starting() {
        let count = TURNS.available_permits() + 3;
        let all_have_started = Arc::new(Barrier::new(count));
        let meet = |barrier: Arc<Barrier>| blocking(move || Ok(barrier.wait().is_leader()));
        let works: tokio::task::JoinSet<_> = (0..count).map(|_| meet(all_have_started.clone())).collect();
        assert_eq!(works.join_all().await.iter().filter(|ended| matches!(ended, Ok(true))).count(), 1);
    }
}
