//! One small interface to the PostgreSQL, MySQL and Oracle drivers.
