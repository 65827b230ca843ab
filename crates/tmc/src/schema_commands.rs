//! `tmc fence schema` and `tmc inbox schema`.

use std::io::Write;
use tmc_client::schema::Schema;

#[derive(clap::Subcommand)]
pub enum SchemaCommand {
    /// Print the SQL that creates the table. Nothing is contacted
    Schema {
        #[arg(ignore_case = true)]
        dialect: Dialect,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Dialect {
    #[value(alias = "postgresql")]
    Postgres,
    /// MariaDB too
    #[value(alias = "mariadb")]
    Mysql,
}

impl SchemaCommand {
    pub fn run(self, schema: Schema) -> anyhow::Result<()> {
        let sql = match self {
            SchemaCommand::Schema { dialect: Dialect::Postgres } => schema.postgres,
            SchemaCommand::Schema { dialect: Dialect::Mysql } => schema.mysql,
        };
        Ok(std::io::stdout().write_all(sql.as_bytes())?)
    }
}
