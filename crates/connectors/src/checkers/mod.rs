mod dubbo;
mod http;

pub use dubbo::{DubboChecker, Providers};
pub use http::HttpChecker;
