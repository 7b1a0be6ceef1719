//! `rpc_client ADDR`: sends each line of standard input to a `hello_server`, many at a time, and
//! prints the answers in order. If the server fails or falls silent, it reconnects with back-off
//! and sends the unanswered lines again.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use eddyline::codec::{LengthField, Utf8};
use eddyline::{
    Bootstrap, Channel, ChannelId, ChannelOptions, Closed, Context, Error, EventLoopGroup, Handler,
    Result, Target,
};

const IN_FLIGHT: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
/// It gives up after this many failures with no answer between them.
const ATTEMPTS: u32 = 8;

enum News {
    Line(io::Result<String>),
    EndOfInput,
    Answer(ChannelId, String),
    Lost(ChannelId, Error),
}

struct Forward(Sender<News>);

impl Handler for Forward {
    type In = String;
    type Out = String;

    fn read(&mut self, cx: &mut Context<'_, Self>, answer: String) -> Result<()> {
        self.0.send(News::Answer(cx.id(), answer)).map_err(|_| Error::other("nobody wants answers"))
    }

    fn inactive(&mut self, cx: &mut Context<'_, Self>, closed: &Closed) {
        let why = closed
            .error
            .clone()
            .unwrap_or_else(|| Error::other("the server closed the connection"));
        _ = self.0.send(News::Lost(cx.id(), why));
    }
}

struct Client {
    bootstrap: Bootstrap,
    target: Target,
    news: Sender<News>,
    channel: Option<Channel<String>>,
    unanswered: VecDeque<String>,
    /// When the oldest unanswered line times out.
    deadline: Instant,
    failures: u32,
}

impl Client {
    fn ask(&mut self, line: String) -> Result<()> {
        if self.unanswered.is_empty() {
            self.deadline = Instant::now() + TIMEOUT;
        }
        self.unanswered.push_back(line.clone());
        match &self.channel {
            Some(channel) => channel.write(line).or_else(|refused| self.retry(refused.error)),
            None => self.connect().or_else(|error| self.retry(error)),
        }
    }

    fn connect(&mut self) -> Result<()> {
        let handler = Forward(self.news.clone());
        let connecting = self.bootstrap.connect(self.target.clone(), |p| {
            p.codec(LengthField::u32_be()).stage(Utf8::new()).handler(handler)
        });
        let channel = self.channel.insert(connecting.wait()?);
        self.deadline = Instant::now() + TIMEOUT;
        self.unanswered
            .iter()
            .try_for_each(|line| channel.write(line.clone()).map_err(|refused| refused.error))
    }

    fn retry(&mut self, mut error: Error) -> Result<()> {
        loop {
            self.channel.take().iter().for_each(Channel::abort);
            if self.unanswered.is_empty() {
                return Ok(());
            }
            self.failures += 1;
            if self.failures == ATTEMPTS {
                return Err(error);
            }
            let back_off = FIRST_BACK_OFF * 2_u32.pow(self.failures - 1);
            eprintln!("{error}; trying again in {back_off:?}");
            thread::sleep(back_off);
            let Err(next) = self.connect() else { return Ok(()) };
            error = next;
        }
    }

    fn is_current(&self, id: ChannelId) -> bool {
        self.channel.as_ref().is_some_and(|channel| channel.id() == id)
    }
}

fn main() -> Result<()> {
    let target =
        std::env::args().nth(1).ok_or_else(|| Error::other("usage: rpc_client ADDR"))?.parse()?;
    // `IN_FLIGHT` bounds the output, however long the lines are.
    let options = ChannelOptions::new().max_pending(usize::MAX);
    let bootstrap =
        Bootstrap::new(EventLoopGroup::new()?).connect_timeout(TIMEOUT).options(options);
    let ((news, inbox), (take_slot, free_slot)) = (mpsc::channel(), mpsc::sync_channel(IN_FLIGHT));
    let lines = news.clone();
    thread::spawn(move || {
        let input = io::stdin().lines().map(News::Line).chain([News::EndOfInput]);
        input
            .take_while(|_| take_slot.send(()).is_ok())
            .try_for_each(|line| lines.send(line).map_err(drop))
    });

    let mut client = Client {
        bootstrap,
        target,
        news,
        channel: None,
        unanswered: VecDeque::new(),
        deadline: Instant::now(),
        failures: 0,
    };
    let mut input_ended = None;
    while input_ended.is_none() || !client.unanswered.is_empty() {
        let patience = if client.unanswered.is_empty() {
            Duration::MAX
        } else {
            client.deadline - Instant::now()
        };
        match inbox.recv_timeout(patience) {
            Ok(News::Line(Ok(line))) if input_ended.is_none() => client.ask(line)?,
            Ok(News::Line(Err(error))) => _ = input_ended.get_or_insert(Err(error)),
            Ok(News::EndOfInput) => _ = input_ended.get_or_insert(Ok(())),
            Ok(News::Answer(id, answer))
                if client.is_current(id) && client.unanswered.pop_front().is_some() =>
            {
                writeln!(io::stdout(), "{answer}")?;
                (client.failures, client.deadline) = (0, Instant::now() + TIMEOUT);
                _ = free_slot.recv();
            }
            Ok(News::Lost(id, error)) if client.is_current(id) => client.retry(error)?,
            Ok(_) => {}
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                client.retry(Error::other(format!("no answer in {TIMEOUT:?}")))?
            }
        }
    }
    Ok(input_ended.unwrap_or(Ok(()))?)
}
