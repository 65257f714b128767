//! The memory allocator, and how much it keeps.

use std::cell::Cell;
use std::time::{Duration, Instant};

use mimalloc::sys::{mi_option_page_full_retain, mi_option_purge_delay};

/// A reconcile mostly builds and drops JSON maps, and spends a third of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Free pages go back to the system at once, and no thread holds on to pages that another could fill.
/// A thread reads these settings when it starts.
pub(crate) fn keep_no_spare_pages() {
    mimalloc::option_set(mi_option_purge_delay, 0);
    mimalloc::option_set(mi_option_page_full_retain, 0);
}

/// The allocator gives memory back only while it allocates, so an idle controller would keep its peak.
pub(crate) fn give_back_memory() {
    const INTERVAL: Duration = Duration::from_secs(2);
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() > INTERVAL {
        mimalloc::collect(true);
        LAST.set(Instant::now());
    }
}
