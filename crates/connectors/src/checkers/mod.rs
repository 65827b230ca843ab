mod http;

pub use http::HttpChecker;
