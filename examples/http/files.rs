//! From a request's path to a file. All of this can block, so it runs off the loop.

use std::ffi::OsStr;
use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use eddyline::http::header::CONTENT_TYPE;
use eddyline::http::{Outbound, Response, StatusCode};
use eddyline::{Error, FileRegion, Result};
use percent_encoding::percent_decode_str;

pub struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let root = path.canonicalize().ok().filter(|root| root.is_dir());
        root.map(Self).ok_or_else(|| Error::other(format!("{path:?} is not a directory")))
    }

    pub fn serve(&self, path: &str) -> Result<Outbound<Response>> {
        let Some(path) = self.find(path) else { return refusal(StatusCode::NOT_FOUND) };
        let error = match FileRegion::open(&path) {
            Ok(file) => {
                return with_type(StatusCode::OK, media_type(&path)).map(|it| it.body(file));
            }
            Err(error) => error,
        };
        refusal(match error.as_io().map(|error| error.kind()) {
            Some(PermissionDenied) => StatusCode::FORBIDDEN,
            Some(NotFound | NotADirectory | InvalidFilename) | None => StatusCode::NOT_FOUND,
            Some(_) => StatusCode::SERVICE_UNAVAILABLE,
        })
    }

    /// Only a regular file that is inside the folder once all links have been followed.
    fn find(&self, path: &str) -> Option<PathBuf> {
        let decoded = Vec::from_iter(percent_decode_str(path.strip_prefix('/')?));
        let relative = Path::new(OsStr::from_bytes(&decoded));
        if !relative.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir)) {
            return None;
        }
        let mut path = self.0.join(relative);
        if path.is_dir() {
            path.push("index.html");
        }
        path.canonicalize().ok().filter(|path| path.starts_with(&self.0) && path.is_file())
    }
}

fn refusal(status: StatusCode) -> Result<Outbound<Response>> {
    Ok(with_type(status, "text/plain")?.body(format!("{status}\n")))
}

fn with_type(status: StatusCode, media_type: &str) -> Result<Response> {
    Response::new(status).header(CONTENT_TYPE, media_type)
}

fn media_type(path: &Path) -> &'static str {
    match path.extension().unwrap_or_default().to_ascii_lowercase().as_bytes() {
        b"html" | b"htm" => "text/html; charset=utf-8",
        b"txt" | b"md" => "text/plain; charset=utf-8",
        b"css" => "text/css",
        b"js" | b"mjs" => "text/javascript",
        b"json" => "application/json",
        b"wasm" => "application/wasm",
        b"pdf" => "application/pdf",
        b"svg" => "image/svg+xml",
        b"png" => "image/png",
        b"jpg" | b"jpeg" => "image/jpeg",
        _ => "application/octet-stream",
    }
}
