//! The fence, the query, the outbox relay and the inbox, on real databases.

/// Makes a test of `async fn NAME(Shop)` for each kind of database.
macro_rules! on {
    ($kinds:tt: $($test:ident),+ $(,)?) => { $(on!(@one $test $kinds);)+ };
    (@one $test:ident [$($kind:ident),+]) => {
        mod $test {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $kind() {
                super::$test(crate::shop::Shop::$kind().await).await;
            })+
        }
    };
}

#[allow(dead_code, reason = "the server's tests use the rest")]
#[path = "../server/support.rs"]
mod support;

mod fence;
mod outbox;
mod query;
mod shop;
mod unfit;
