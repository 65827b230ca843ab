//! What tests need around TMC: real services, independent readers and faults. Everything here panics on failure.
