//! The store on Apache Cassandra.

use std::sync::Arc;

use super::{Store, StoreConfig};
use crate::Result;

pub(super) async fn open(_config: &StoreConfig) -> Result<Arc<dyn Store>> {
    Err(super::unusable("the Cassandra store is not built yet"))
}
