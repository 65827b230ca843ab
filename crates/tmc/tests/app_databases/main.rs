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

/// The same for `async fn NAME<DB>(Shop)`.
macro_rules! with_sqlx {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn postgres() {
                super::$test::<sqlx::Postgres>(crate::shop::Shop::postgres().await).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn mysql() {
                super::$test::<sqlx::MySql>(crate::shop::Shop::mysql().await).await;
            }
        }
    )+};
}

#[allow(dead_code, reason = "the server's tests use the rest")]
#[path = "../server/support.rs"]
mod support;

mod fence;
mod fence_table;
mod inbox;
mod outbox;
mod query;
mod sdk;
mod shop;
mod teller;
mod unfit;
