//! The runtime of either end of a link.

use tokio::task::LocalSet;

/// Runs `work` and the tasks that it spawns on this thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    Ok(result)
}
