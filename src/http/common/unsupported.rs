//! Headers that would change what a request means, and that nothing here honours.

use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header, request::Parts};

use super::{Problem, is_read};

const USE_TUS: &str = "to upload in parts, use tus at /-/uploads";
const WHOLE_FILES: &str = "a write takes whole files; to add to one, POST to ?append";

/// `is_tus` says whether the request is for one of that protocol's routes.
pub(crate) fn refuse_unsupported_headers(request: &Parts, is_tus: bool) -> Result<(), Problem> {
    let method = &request.method;
    let writes = !is_read(method);
    let has_content = matches!(*method, Method::PUT | Method::POST | Method::PATCH);
    let mut options = request.uri.query().unwrap_or_default().split('&');
    let is_restore = method == Method::POST && options.any(|it| it.starts_with("restore="));
    for (name, value) in &request.headers {
        let is = |text: &str| value.as_bytes().eq_ignore_ascii_case(text.as_bytes());
        let problem = |status, advice: &str| {
            let value = String::from_utf8_lossy(value.as_bytes());
            Problem::new(status, format!("{} is {value:.200?}, but {advice}", capitalised(name)))
        };
        let advice = match name.as_str() {
            "x-http-method-override" if is_tus && method == Method::POST => continue,
            "x-http-method-override" | "x-http-method" | "x-method-override" => {
                if is(method.as_str()) {
                    continue;
                }
                "only the request's own method counts; send it with that one"
            }
            "authorization" if request.headers.get(name) != Some(value) => {
                return Err(Problem::bad_request("the header Authorization has several values"));
            }
            _ if !writes => continue,
            "expect" if !is("100-continue") && !value.is_empty() => {
                return Err(problem(StatusCode::EXPECTATION_FAILED, "only 100-continue is known"));
            }
            _ if has_content && declares_encoding(name.as_str(), value) => {
                let advice = "nothing is decoded here; send the file's own bytes";
                return Err(problem(StatusCode::UNSUPPORTED_MEDIA_TYPE, advice)
                    .with_header(header::ACCEPT_ENCODING, HeaderValue::from_static("identity")));
            }
            "content-range" if method != Method::PUT => "only a PUT of a whole file takes that",
            "range" | "x-update-range" => WHOLE_FILES,
            "oc-chunked" | "oc-chunk-offset" => USE_TUS,
            "upload-offset" if !is_tus && !is("0") => USE_TUS,
            "upload-complete" if !is("?1") => USE_TUS,
            "upload-incomplete" if !is("?0") => USE_TUS,
            "upload-concat" if !is_tus => USE_TUS,
            "destination" if !matches!(method.as_str(), "MOVE" | "COPY") && !is_restore => {
                "only MOVE, COPY and ?restore take that"
            }
            // Such a PUT has no body, and would empty the file.
            "x-amz-copy-source" | "x-goog-copy-source" | "x-ms-copy-source" | "x-copy-from" => {
                "to copy a file, use COPY"
            }
            _ => continue,
        };
        return Err(problem(StatusCode::BAD_REQUEST, advice));
    }
    Ok(())
}

fn capitalised(name: &HeaderName) -> String {
    let capitalise = |word: &str| match word.split_at_checked(1) {
        Some((first, rest)) => first.to_ascii_uppercase() + rest,
        None => String::new(),
    };
    name.as_str().split('-').map(capitalise).collect::<Vec<_>>().join("-")
}

/// Whether a header says that the body is encoded. It would be stored as it came, and later served
/// as if it were the file.
pub(crate) fn declares_encoding(name: &str, value: &HeaderValue) -> bool {
    let plain: &[&str] = match name {
        "content-encoding" => &["identity"],
        "transfer-encoding" => &["chunked"],
        "content-transfer-encoding" => &["binary", "8bit", "7bit"],
        _ => return false,
    };
    !value.is_empty()
        && !plain.iter().any(|it| value.as_bytes().eq_ignore_ascii_case(it.as_bytes()))
}
