//! A handler that records what happens to it, and does what the test tells it.

use std::any::Any;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use eddyline::stage::Idle;
use eddyline::{Channel, Closed, Context, Error, Frame, Handler, Result};

use super::eventually;

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    entries: Vec<String>,
    closed: Vec<Closed>,
    channels: Vec<Box<dyn Any + Send>>,
}

impl Log {
    pub fn probe<I: Debug, O>(&self) -> Probe<I, O> {
        Probe { log: self.clone(), read: None, hooks: Vec::new(), tolerant: false }
    }

    pub fn push(&self, entry: impl ToString) {
        self.0.lock().unwrap().entries.push(entry.to_string());
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().entries.clone()
    }

    /// The entries that start with any of `prefixes`.
    pub fn only(&self, prefixes: &[&str]) -> Vec<String> {
        self.all()
            .into_iter()
            .filter(|entry| prefixes.iter().any(|prefix| entry.starts_with(prefix)))
            .collect()
    }

    /// Messages, errors and the end of input.
    pub fn input(&self) -> Vec<String> {
        self.only(&["read ", "error", "input closed"])
    }

    pub fn count(&self, prefix: &str) -> usize {
        self.only(&[prefix]).len()
    }

    #[track_caller]
    pub fn wait_for(&self, prefix: &str) {
        eventually(|| self.count(prefix) > 0);
    }

    /// How the first channel to close ended.
    #[track_caller]
    pub fn closed(&self) -> Closed {
        self.wait_for("inactive");
        self.0.lock().unwrap().closed[0].clone()
    }

    /// A handle to the `nth` channel that was registered.
    #[track_caller]
    pub fn channel<M: 'static>(&self, nth: usize) -> Channel<M> {
        eventually(|| self.0.lock().unwrap().channels.len() > nth);
        self.0.lock().unwrap().channels[nth].downcast_ref::<Channel<M>>().unwrap().clone()
    }
}

type Read<I, O> = Box<dyn FnMut(&mut Context<'_, Probe<I, O>>, I) -> Result<()>>;
type Hook<I, O> = Box<dyn FnMut(&mut Context<'_, Probe<I, O>>) -> Result<()>>;

pub struct Probe<I: Debug + 'static = Frame, O: 'static = Frame> {
    pub log: Log,
    read: Option<Read<I, O>>,
    hooks: Vec<(&'static str, Hook<I, O>)>,
    tolerant: bool,
}

pub fn echo<M: Debug>(probe: Probe<M, M>) -> Probe<M, M> {
    probe.on_read(|cx, message| cx.write(message))
}

impl<I: Debug, O> Probe<I, O> {
    pub fn on_read(
        mut self,
        read: impl FnMut(&mut Context<'_, Self>, I) -> Result<()> + 'static,
    ) -> Self {
        self.read = Some(Box::new(read));
        self
    }

    /// Runs `hook` for each event that is logged as `entry`, in place of the default.
    pub fn on(
        mut self,
        entry: &'static str,
        hook: impl FnMut(&mut Context<'_, Self>) -> Result<()> + 'static,
    ) -> Self {
        self.hooks.push((entry, Box::new(hook)));
        self
    }

    pub fn tolerating_errors(mut self) -> Self {
        self.tolerant = true;
        self
    }

    fn event(&mut self, cx: &mut Context<'_, Self>, entry: &str) -> Result<()> {
        self.log.push(entry);
        match self.hooks.iter_mut().find(|(name, _)| *name == entry) {
            Some((_, hook)) => return hook(cx),
            None if matches!(entry, "input closed" | "shutdown") => cx.close(),
            None => {}
        }
        Ok(())
    }
}

impl<I: Debug, O> Handler for Probe<I, O> {
    type In = I;
    type Out = O;

    fn read(&mut self, cx: &mut Context<'_, Self>, message: I) -> Result<()> {
        match (&message as &dyn Any).downcast_ref::<Frame>() {
            Some(frame) if frame.len() > 64 => self.log.push(format!("read {} bytes", frame.len())),
            Some(frame) => self.log.push(format!("read {}", frame.escape_ascii())),
            None => self.log.push(format!("read {message:?}")),
        }
        self.read.as_mut().map_or(Ok(()), |read| read(cx, message))
    }

    fn registered(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.log.0.lock().unwrap().channels.push(Box::new(cx.channel()));
        self.event(cx, "registered")
    }

    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.event(cx, "active")
    }

    fn read_complete(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.event(cx, "complete")
    }

    fn writability_changed(&mut self, cx: &mut Context<'_, Self>, writable: bool) -> Result<()> {
        self.event(cx, if writable { "writable" } else { "unwritable" })
    }

    fn input_closed(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.event(cx, "input closed")
    }

    fn user_event(&mut self, cx: &mut Context<'_, Self>, event: Box<dyn Any>) -> Result<()> {
        match event.downcast::<Idle>() {
            Ok(idle) => self.event(cx, &format!("idle {idle:?}")),
            #[cfg(feature = "tls")]
            Err(other) if other.is::<eddyline::tls::Session>() => self.event(cx, "session"),
            #[cfg(feature = "http")]
            Err(other) if other.is::<eddyline::http::Draining>() => self.event(cx, "draining"),
            #[cfg(feature = "http")]
            Err(other) if other.is::<eddyline::http::Interim>() => self.event(cx, "interim"),
            #[cfg(feature = "http")]
            Err(other) if other.is::<eddyline::http::Response>() => self.event(cx, "opened"),
            Err(other) => self.event(cx, other.downcast_ref::<&str>().unwrap()),
        }
    }

    fn error(&mut self, _: &mut Context<'_, Self>, error: Error) -> Result<()> {
        self.log.push(format!("error: {error}"));
        if self.tolerant { Ok(()) } else { Err(error) }
    }

    fn shutdown(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.event(cx, "shutdown")
    }

    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        self.log.0.lock().unwrap().closed.push(closed.clone());
        self.log.push("inactive");
    }
}
