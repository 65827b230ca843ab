//! What a frame's `code` says.

pub mod request {
    pub const SEND: i32 = 10;
    pub const PULL: i32 = 11;
    pub const GET_OFFSET: i32 = 14;
    pub const STORE_OFFSET: i32 = 15;
    pub const HEARTBEAT: i32 = 34;
    pub const UNREGISTER: i32 = 35;
    pub const SEND_BACK: i32 = 36;
    pub const END_TRANSACTION: i32 = 37;
    pub const LIST_MEMBERS: i32 = 38;
    pub const CHECK_TRANSACTION: i32 = 39;
    pub const MEMBERS_CHANGED: i32 = 40;
    pub const LOCK: i32 = 41;
    pub const UNLOCK: i32 = 42;
    pub const VALIDATE_FILTER: i32 = 46;
    pub const ROUTE: i32 = 105;
    /// A send whose fields have one-letter names, as a batch's do.
    pub const SEND_SHORT: i32 = 310;
    pub const SEND_BATCH: i32 = 320;
}

pub mod response {
    pub const OK: i32 = 0;
    pub const SYSTEM_ERROR: i32 = 1;
    pub const BUSY: i32 = 2;
    pub const UNSUPPORTED: i32 = 3;
    pub const FLUSH_TIMED_OUT: i32 = 10;
    pub const NO_REPLICA: i32 = 11;
    pub const REPLICA_TIMED_OUT: i32 = 12;
    pub const ILLEGAL_MESSAGE: i32 = 13;
    pub const UNAVAILABLE: i32 = 14;
    pub const NO_PERMISSION: i32 = 16;
    pub const NO_SUCH_TOPIC: i32 = 17;
    pub const NOTHING_NEW: i32 = 19;
    pub const BAD_FILTER: i32 = 23;
    pub const NO_SUBSCRIPTION: i32 = 24;
}
