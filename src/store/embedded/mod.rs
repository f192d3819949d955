//! The store in a local folder.

use std::{path::PathBuf, sync::Arc};

use super::Store;
use crate::Result;

pub(super) async fn open(_folder: PathBuf) -> Result<Arc<dyn Store>> {
    Err(super::unusable("the embedded store is not built yet"))
}
