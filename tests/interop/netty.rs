//! Real Netty on the other end.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::Write;
use std::process::Command;
use std::rc::Rc;
use std::sync::Mutex;
use std::time::Duration;

use eddyline::codec::{ByteOrder, Delimited, LengthField, Lines, VarintLength};
use eddyline::testing::TestLoop;
use eddyline::{
    Bootstrap, Closed, Context, Decoder, Encoder, Error, ErrorKind, EventLoopGroup, Frame, Handler,
    Pipeline, PipelineBuilder, Promise, Result, ServerBootstrap,
};

use crate::program::Program;
use crate::random::{Random, for_each_seed};

const STREAMS: u64 = 5000;

/// `CLASSPATH` has to hold `NettyPeer` and Netty.
fn netty(arguments: &[&str]) -> Program {
    Program::start(Command::new("java").arg("NettyPeer").args(arguments))
}

/// Sends frames of all sizes, checks their echoes, and closes.
struct Checker {
    unanswered: VecDeque<Frame>,
    verdict: Option<Promise<usize>>,
}

impl Handler for Checker {
    type In = Frame;
    type Out = Frame;

    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        // Netty's echo reads on regardless, and so must this side.
        cx.set_back_pressure(false);
        self.unanswered.iter().try_for_each(|frame| cx.write(frame.clone()))
    }

    fn read(&mut self, cx: &mut Context<'_, Self>, echo: Frame) -> Result<()> {
        assert!(self.unanswered.pop_front() == Some(echo));
        if self.unanswered.is_empty() {
            cx.close();
        }
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        self.verdict.take().unwrap().complete(closed.to_result().map(|()| self.unanswered.len()));
    }
}

fn checking(p: PipelineBuilder, verdict: Option<Promise<usize>>) -> Pipeline<Frame> {
    let mut unanswered = VecDeque::from([Frame::default(), vec![7; 16 << 20].into()]);
    for_each_seed(2000, |random| {
        let len = random.magnitude(16) as usize;
        unanswered.push_back(random.bytes(len).into());
    });
    p.codec(LengthField::u32_be()).handler(Checker { unanswered, verdict })
}

#[test]
fn our_client_against_nettys_server() {
    let (mut netty, group, (verdict, mut unanswered)) =
        (netty(&["listen"]), EventLoopGroup::new().unwrap(), Promise::new());
    Bootstrap::new(&group)
        .connect(("127.0.0.1", netty.read_line().parse().unwrap()), |p| checking(p, Some(verdict)));
    assert_eq!(unanswered.wait_timeout(Duration::from_secs(60)).unwrap(), 0);
}

#[test]
fn nettys_client_against_our_server() {
    let (verdict, mut unanswered) = Promise::new();
    let (server, verdict) =
        (ServerBootstrap::new(EventLoopGroup::new().unwrap()), Mutex::new(Some(verdict)));
    let server = server
        .pipeline(move |p| checking(p, verdict.lock().unwrap().take()))
        .bind("127.0.0.1:0")
        .unwrap();
    let _netty = netty(&["connect", &server.local_addr().as_ip().unwrap().port().to_string()]);
    assert_eq!(unanswered.wait_timeout(Duration::from_secs(60)).unwrap(), 0);
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

struct Recorder(Rc<RefCell<Vec<String>>>);

impl Handler for Recorder {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, _: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
        self.0.borrow_mut().push(format!("={}", hex(&frame)));
        Ok(())
    }

    fn error(&mut self, _: &mut Context<'_, Self>, error: Error) -> Result<()> {
        let is_long = matches!(error.kind(), ErrorKind::FrameTooLong { .. });
        self.0.borrow_mut().push(if is_long { "long" } else { "malformed" }.to_owned());
        Ok(())
    }
}

/// `case` gives our codec, the same settings in Netty's terms, and a stream. Netty gets the stream
/// whole, since its results can depend on the split. Ours gets it in random pieces.
fn compare<C>(outcomes: &[&str], case: impl Fn(&mut Random) -> (C, String, Vec<u8>))
where
    C: Decoder<Item = Frame> + Encoder<Item: From<Frame>>,
{
    let (mut netty, mut all) = (netty(&["decode"]), String::new());
    for_each_seed(STREAMS, |random| {
        let ((codec, settings, stream), seen) = (case(random), Rc::default());
        let peer = TestLoop::new().open(|p| p.codec(codec).handler(Recorder(Rc::clone(&seen))));
        stream.chunks(1 + random.below(20)).for_each(|piece| peer.send(piece));
        writeln!(netty.child.stdin.as_ref().unwrap(), "{} {settings}", hex(&stream)).unwrap();
        let ours = seen.borrow().join(" ");
        assert_eq!(ours, netty.read_line(), "{settings} on {}", hex(&stream));
        all += &ours;
    });
    assert!(
        outcomes.iter().all(|outcome| all.matches(outcome).count() > 100),
        "the streams are too tame"
    );
}

#[test]
fn length_fields_decode_alike() {
    compare(&["=", "long", "malformed"], |random| {
        let (width, order) = (
            *random.pick(&[1, 2, 3, 4, 8]),
            *random.pick(&[ByteOrder::BigEndian, ByteOrder::LittleEndian]),
        );
        let (offset, adjustment, max_len) =
            (random.below(4), random.below(9) as i32 - 4, 1 + random.below(30));
        let (header, strip) = (offset + width, random.below(offset + width + 3));
        let mut stream = Vec::new();
        for _ in 0..random.below(8) {
            let length = random.below(36);
            let mut field = (length as u64).to_le_bytes()[..width].to_vec();
            if order == ByteOrder::BigEndian {
                field.reverse();
            }
            stream.extend(
                [
                    random.bytes(offset),
                    field,
                    random.bytes(length.saturating_add_signed(adjustment as isize)),
                ]
                .concat(),
            );
        }
        stream.truncate(stream.len().saturating_sub(random.below(4)));
        let codec = LengthField::new(width as u8, order)
            .offset(offset as u16)
            .adjustment(adjustment)
            .strip(strip as u16);
        let settings =
            format!("length {order:?} {} {offset} {width} {adjustment} {strip}", header + max_len);
        (codec.max_len(max_len).discard_too_long(), settings, stream)
    });
}

fn text(random: &mut Random, alphabet: &[u8], ending: &[u8]) -> Vec<u8> {
    let text: Vec<_> = (0..random.below(60)).map(|_| *random.pick(alphabet)).collect();
    [&text, ending].concat()
}

#[test]
fn lines_decode_alike() {
    compare(&["=", "long"], |random| {
        let max_len = 1 + random.below(8);
        (
            Lines::new().max_len(max_len).discard_too_long(),
            format!("lines {max_len}"),
            text(random, b"abc\r\n", b"\n"),
        )
    });
}

#[test]
fn delimited_frames_decode_alike() {
    compare(&["=", "long"], |random| {
        let (max_len, delimiter) =
            (1 + random.below(8), *random.pick(&["a", "ab", "aa", "aab", "aba"]));
        let settings = format!("delimited {max_len} {}", hex(delimiter.as_bytes()));
        let stream = text(random, b"aabc", &[b"c", delimiter.as_bytes()].concat());
        (Delimited::new(delimiter).max_len(max_len).discard_too_long(), settings, stream)
    });
}

#[test]
fn varints_decode_alike() {
    compare(&["=", "malformed"], |random| {
        let mut stream = Vec::new();
        for _ in 0..random.below(6) {
            // Up to six digits, of which all but the first two are padding.
            let (len, padding) = (random.magnitude(8) as usize, random.magnitude(3) as usize % 5);
            let mut digits = vec![len as u8 & 0x7F, (len >> 7) as u8];
            digits.truncate(if len < 128 && padding == 0 { 1 } else { 2 });
            digits.extend(vec![0; padding]);
            digits.iter_mut().rev().skip(1).for_each(|digit| *digit |= 0x80);
            stream.extend([digits, random.bytes(len)].concat());
        }
        (VarintLength::new(), "varint".to_owned(), stream)
    });
}
