//! The page's files, which hold no secret, and the WebSocket, through which a tab can type into every terminal.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State, WebSocketUpgrade};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::page::{Page, media_type};
use crate::{Server, tab};

/// The page cuts a long paste into smaller messages.
const LONGEST_MESSAGE: usize = 1 << 20;
const FOREIGN: &str = "The dashboard does not know this address. If it is your proxy's or your tunnel's, start it with \
    `ptykeep dashboard --origin ADDRESS`.\n";
/// xterm.js writes its colours into style elements. With trusted types no string can become markup, even by a mistake of the page.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; font-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("cache-control", "no-cache"),
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "strict-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Where a browser has the page from, spelled as it does in `Origin`.
#[derive(Clone)]
pub struct Origin {
    scheme: &'static str,
    authority: String,
}

impl Origin {
    fn new(is_secure: bool, host: &str, port: Option<u16>) -> Origin {
        let (scheme, usual): (&str, u16) = if is_secure { ("https", 443) } else { ("http", 80) };
        let port: String = port.filter(|&port| port != usual).map(|port| format!(":{port}")).unwrap_or_default();
        Origin { scheme, authority: format!("{}{port}", host.to_lowercase()) }
    }

    pub fn own(port: u16) -> [Origin; 2] {
        ["127.0.0.1", "localhost"].map(|host| Origin::new(false, host, Some(port)))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.authority)
    }
}

impl FromStr for Origin {
    type Err = &'static str;

    /// Plain HTTP over a network would show every key to others.
    fn from_str(text: &str) -> Result<Origin, &'static str> {
        let bad: &str = "give https://NAME for a proxy, or http://localhost:PORT for a tunnel, with no path";
        let uri: Uri = text.parse().ok().filter(|uri: &Uri| uri.path() == "/" && uri.query().is_none()).ok_or(bad)?;
        match (uri.scheme_str(), uri.host()) {
            (Some("https"), Some(host)) => Ok(Origin::new(true, host, uri.port_u16())),
            (Some("http"), Some(host @ ("localhost" | "127.0.0.1" | "[::1]"))) => {
                Ok(Origin::new(false, host, uri.port_u16()))
            }
            _ => Err(bad),
        }
    }
}

/// Any site may open a WebSocket to any other, but the browser says which one did.
fn origin_of(server: &Server, headers: &HeaderMap) -> Result<String, (StatusCode, &'static str)> {
    let is_given = |origin: &String| headers.get(header::ORIGIN).is_some_and(|given| given == origin);
    server.options.origins.iter().map(Origin::to_string).find(is_given).ok_or((StatusCode::FORBIDDEN, FOREIGN))
}

/// A site whose name has been pointed at 127.0.0.1 still sends that name as its `Host`.
async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let is_host = |origin: &Origin| request.headers().get(header::HOST).is_some_and(|host| *host == origin.authority);
    let is_known: bool = server.options.origins.iter().any(is_host);
    let mut response: Response =
        if is_known { next.run(request).await } else { (StatusCode::FORBIDDEN, FOREIGN).into_response() };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    response
}

async fn file(State(server): State<Arc<Server>>, uri: Uri) -> Response {
    let path: &str = uri.path().strip_prefix('/').filter(|path| !path.is_empty()).unwrap_or(Page::INDEX);
    match server.options.page.file(path) {
        Some(bytes) => ([(header::CONTENT_TYPE, media_type(path))], bytes).into_response(),
        None => (StatusCode::NOT_FOUND, "The dashboard has no such page.\n").into_response(),
    }
}

async fn socket(State(server): State<Arc<Server>>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> impl IntoResponse {
    let upgrade: WebSocketUpgrade = upgrade.max_message_size(LONGEST_MESSAGE).max_frame_size(LONGEST_MESSAGE);
    origin_of(&server, &headers).map(|origin| upgrade.on_upgrade(|socket| tab::serve(server, socket, origin)))
}

/// A browser does not tell a page why its WebSocket was refused, so the page asks here.
async fn check_origin(State(server): State<Arc<Server>>, headers: HeaderMap) -> impl IntoResponse {
    origin_of(&server, &headers).map(|_| StatusCode::NO_CONTENT)
}

pub fn router(server: Arc<Server>) -> Router {
    let routes = Router::new().route("/socket", get(socket).post(check_origin)).fallback(get(file));
    routes.layer(middleware::from_fn_with_state(Arc::clone(&server), guard)).with_state(server)
}
