//! The tests that need no broker.

mod checker;
mod settings;
mod support;
mod webhook;
