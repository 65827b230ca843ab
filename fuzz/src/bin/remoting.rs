#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tmc_fuzz::remoting(input));
