//! Runs blocking work on few threads. Each thread that stays busy comes to hold about 2 MiB of the allocator's.

use std::sync::LazyLock;
use std::time::Duration;

use ksync_api::{Failure, reason};
use tokio::sync::Semaphore;

use super::Result;

/// Most work is a look into a cache. What takes longer than this gives up its turn, and so holds up no other.
const TURN: Duration = Duration::from_millis(25);

static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> ksync_source::Result<T> + Send + 'static,
) -> Result<T> {
    let (span, turn) = (tracing::Span::current(), TURNS.acquire().await);
    let mut task = tokio::task::spawn_blocking(move || span.in_scope(work));
    let early = tokio::time::timeout(TURN, &mut task).await;
    drop(turn);
    let ended = if let Ok(ended) = early { ended } else { task.await };
    let crashed = |_| Failure::new(reason::RENDER_FAILED, "ksync crashed while reading this source. Please report it");
    Ok(ended.map_err(crashed)??)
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
