//! The `tmc` program: the server, its configuration and the commands around it.
