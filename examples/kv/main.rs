//! `kv ADDR`: a key-value server that speaks enough RESP for `redis-cli` and `redis-benchmark`.
//! SIGTERM or Ctrl-C shuts it down gracefully.

mod resp;
mod store;

use std::sync::Arc;
use std::time::Duration;

use eddyline::{
    Context, Error, ErrorKind, EventLoopGroup, Frame, Handler, Result, ServerBootstrap,
};
use resp::{Reply, Resp};
use store::Store;

const SWEEP_PERIOD: Duration = Duration::from_millis(100);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

struct Session(Arc<Store>);

impl Handler for Session {
    type In = Vec<Frame>;
    type Out = Reply;

    fn read(&mut self, cx: &mut Context<'_, Self>, command: Vec<Frame>) -> Result<()> {
        let (name, arguments) = (&command[0], &command[1..]);
        if name.eq_ignore_ascii_case(b"QUIT") {
            cx.write(Reply::Status("OK"))?;
            cx.close();
            return Ok(());
        }
        cx.write(execute(&self.0, name, arguments).unwrap_or_else(Reply::Error))
    }

    fn error(&mut self, cx: &mut Context<'_, Self>, error: Error) -> Result<()> {
        if let ErrorKind::Protocol(why) = error.kind() {
            cx.write(Reply::Error(format!("Protocol error: {why}")))?;
        }
        Err(error)
    }
}

fn execute(store: &Store, name: &[u8], arguments: &[Frame]) -> Result<Reply, String> {
    let known = ["get", "set", "incr", "del", "ping", "echo", "config"]
        .into_iter()
        .find(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    let shown = || name[..name.len().min(128)].escape_ascii();
    Ok(match (known.ok_or_else(|| format!("unknown command '{}'", shown()))?, arguments) {
        ("ping", []) => Reply::Status("PONG"),
        ("ping" | "echo", [text]) => Reply::Bulk(Some(text.clone())),
        ("get", [key]) => Reply::Bulk(store.get(key)),
        ("set", [key, value, options @ ..]) => {
            store.set(key, value, time_to_live(options)?)?;
            Reply::Status("OK")
        }
        ("incr", [key]) => Reply::Integer(store.increment(key)?),
        ("del", keys @ [_, ..]) => {
            Reply::Integer(keys.iter().map(|key| i64::from(store.remove(key))).sum())
        }
        // `redis-benchmark` asks for two settings, and warns unless it gets a value for each.
        ("config", [verb, setting]) if verb.eq_ignore_ascii_case(b"GET") => match &setting[..] {
            b"save" => Reply::Array(vec!["save".into(), "".into()]),
            b"appendonly" => Reply::Array(vec!["appendonly".into(), "no".into()]),
            _ => Reply::Array(Vec::new()),
        },
        (name, _) => return Err(format!("wrong number of arguments for '{name}' command")),
    })
}

fn time_to_live(options: &[Frame]) -> Result<Option<Duration>, &'static str> {
    let (millis_per_unit, amount) = match options {
        [] => return Ok(None),
        [unit, amount] if unit.eq_ignore_ascii_case(b"EX") => (1000, amount),
        [unit, amount] if unit.eq_ignore_ascii_case(b"PX") => (1, amount),
        _ => return Err("syntax error"),
    };
    match store::integer(amount)?.checked_mul(millis_per_unit) {
        Some(millis @ 1..) => Ok(Some(Duration::from_millis(millis.unsigned_abs()))),
        _ => Err("invalid expire time in 'set' command"),
    }
}

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: kv ADDR"))?;
    let (group, store) = (EventLoopGroup::new()?, Arc::new(Store::default()));
    group.shutdown_on_signal(SHUTDOWN_TIMEOUT)?;
    let swept = Arc::clone(&store);
    group.next().schedule_with_fixed_delay(SWEEP_PERIOD, SWEEP_PERIOD, move |_| {
        swept.remove_expired();
        std::ops::ControlFlow::Continue(())
    })?;
    let server = ServerBootstrap::new(&group)
        .pipeline(move |p| p.codec(Resp::default()).handler(Session(Arc::clone(&store))))
        .bind(address)?;
    println!("listening on {}", server.local_addr());
    group.terminated().wait()
}
