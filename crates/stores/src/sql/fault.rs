use tmc_engine::store::StoreError;
use tmc_sql::ErrorKind;

pub const ASK_FOR_TABLES: &str = "have the SQL that `tmc store schema` prints run on the database";

pub type Outcome<T> = Result<T, Fault>;

#[derive(Debug)]
pub enum Fault {
    Sql(tmc_sql::Error),
    Store(StoreError),
}

impl Fault {
    pub fn gone_back() -> Fault {
        Fault::failed("the database has lost writes that it had confirmed, so the stream goes on from what it has")
    }

    pub fn failed(why: impl Into<String>) -> Fault {
        Fault::Store(StoreError::Failed(why.into()))
    }

    pub fn unusable(why: impl Into<String>) -> Fault {
        Fault::Store(StoreError::Unusable(why.into()))
    }

    /// Another transaction was in the way, and nothing was committed.
    pub fn is_contention(&self) -> bool {
        matches!(self, Fault::Sql(error) if matches!(error.kind, ErrorKind::Deadlock | ErrorKind::LockTimeout))
    }
}

impl From<tmc_sql::Error> for Fault {
    fn from(error: tmc_sql::Error) -> Fault {
        Fault::Sql(error)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Fault {
        Fault::Store(error)
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> StoreError {
        match fault {
            Fault::Store(error) => error,
            Fault::Sql(error) => match error.kind {
                ErrorKind::MissingTable => StoreError::Unusable(format!("{error}; {ASK_FOR_TABLES}")),
                ErrorKind::Refused => StoreError::Unusable(error.message),
                _ => StoreError::Failed(error.message),
            },
        }
    }
}

/// Starts a transaction again when another was in its way.
pub async fn despite_contention<T, Attempt: Future<Output = Outcome<T>>>(attempt: impl Fn() -> Attempt) -> Outcome<T> {
    const RETRIES: usize = 8;
    for _ in 0..RETRIES {
        match attempt().await {
            Err(fault) if fault.is_contention() => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

/// Takes a duplicate as a sign that someone else was first. Returns whether nobody was.
pub fn unless_duplicate<T>(result: Result<T, tmc_sql::Error>) -> Result<bool, tmc_sql::Error> {
    match result {
        Err(error) if error.kind == ErrorKind::Duplicate => Ok(false),
        result => result.map(|_| true),
    }
}
