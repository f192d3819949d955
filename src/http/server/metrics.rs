//! The metrics over HTTP.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use tokio::{sync::Mutex, time::timeout};
use tower::Service as _;

use super::{
    state::AppState,
    transport::{Limits, Listener, Origins, Protocol, Proxies, Running, Server},
};
use crate::{
    Path,
    api::{QuotaUse, Service},
    auth::Rights,
    http::common::{FileRequest, HttpResult, Problem},
    metrics::{METRICS, QuotaMetrics},
};

/// A scrape that meets a slow store gives the totals of the one before.
const MAX_WAIT_FOR_TOTALS: Duration = Duration::from_secs(1);

/// Held while the totals are read.
static MEASURING: Mutex<()> = Mutex::const_new(());
/// Held while the metrics are set or shown, so that no scrape misses a quota.
static SHOWING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

pub(super) async fn for_admin(req: FileRequest, _: Body) -> HttpResult {
    if !req.caller.rights(&Path::root()).include(Rights::ADMIN) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "the metrics need the grant admin on /"));
    }
    report(Some(req.files)).await
}

async fn measure(files: Arc<dyn Service>) -> crate::Result<()> {
    let Ok(_alone) = MEASURING.try_lock() else { return Ok(()) };
    let (root, quotas) = (files.stat(&Path::root()).await?, files.quotas().await?);
    let _showing = SHOWING.lock();
    let set = |gauges: &prometheus::IntGaugeVec, label: &str, value: u64| {
        gauges.with_label_values(&[label]).set(value.try_into().unwrap_or(i64::MAX));
    };
    if let Some(tree) = root.tree {
        set(&METRICS.stored_bytes, "files", tree.bytes);
        set(&METRICS.stored_bytes, "history", tree.history_bytes);
        set(&METRICS.stored_entries, "files", tree.files);
        set(&METRICS.stored_entries, "directories", tree.directories);
    }
    let show = |metrics: &QuotaMetrics, figures: fn(&QuotaUse) -> (Option<u64>, u64)| {
        metrics.limit.reset();
        metrics.used.reset();
        for quota in &quotas {
            if let (Some(limit), used) = figures(quota) {
                set(&metrics.limit, &quota.folder.to_string(), limit);
                set(&metrics.used, &quota.folder.to_string(), used);
            }
        }
    };
    show(&METRICS.quota_bytes, |quota| (quota.bytes, quota.used.bytes));
    show(&METRICS.quota_files, |quota| (quota.files, quota.used.files));
    Ok(())
}

/// `files` is `None` until the store is open.
async fn report(files: Option<Arc<dyn Service>>) -> HttpResult {
    if let Some(files) = files {
        _ = timeout(MAX_WAIT_FOR_TOTALS, tokio::spawn(measure(files))).await;
    }
    let _showing = SHOWING.lock();
    let text = METRICS
        .render()
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}

/// Serves a port with only the metrics. Its limits are its own, so that a scraper finds room when
/// the main port is full.
pub(crate) fn serve_metrics(listener: Listener, state: Arc<AppState>) -> Running {
    let elsewhere = async || Problem::new(StatusCode::NOT_FOUND, "this port has only /-/metrics");
    let report = move || report(state.files.get().cloned());
    let router = Router::new().route("/-/metrics", get(report)).fallback(elsewhere);
    let route = move |request| router.clone().call(request);
    let protocol = Protocol {
        route: Box::new(route),
        render_problem: Problem::into_response,
        judges_origins: false,
    };
    let timeout = Duration::from_secs(75);
    let limits = Limits {
        connections: 64,
        overflow: 8,
        request_memory: 16 << 20,
        process_memory: usize::MAX,
        header_bytes: 16 << 10,
        header_timeout: timeout,
        stall_timeout: timeout,
    };
    let origins = Origins { hosts: None, cors: Vec::new() };
    let server =
        Server { limits, origins, proxies: Proxies::default(), tls: None, access_log: false };
    server.serve(vec![listener.with_protocol(protocol)])
}
