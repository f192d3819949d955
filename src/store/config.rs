//! Which store to open, and how.

/// Which store to open, and how to reach it.
#[derive(Clone, clap::Args)]
#[non_exhaustive]
pub struct StoreConfig {
    /// A folder, `file:///folder`, or `cassandra://host[:port][,host...]/keyspace`
    #[arg(
        long = "store",
        env = "CASSDAV_STORE",
        hide_env_values = true,
        value_name = "URL",
        default_value = "./cassdav-data"
    )]
    pub url: String,
}

impl StoreConfig {
    /// The store at `url`, with default settings.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into() }
    }
}
