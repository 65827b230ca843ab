use std::future::poll_fn;
use std::task::Poll;

/// Handing over fewer calls than this is quicker than waking another thread.
const WORTH_A_THREAD: usize = 64;

/// For a task that has just handed `calls` to another and has more to do itself. Tokio keeps a woken task on the thread
/// that woke it until the waker pauses, however idle the other threads are. This pause lets both run at once.
pub async fn step_aside_after(calls: usize) {
    let mut is_due = calls >= WORTH_A_THREAD;
    poll_fn(|context| {
        if !std::mem::take(&mut is_due) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
