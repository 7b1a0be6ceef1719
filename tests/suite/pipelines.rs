//! Events, errors and operations on their way through stages.

use std::collections::VecDeque;

use eddyline::codec::{Lines, Map, Utf8};
use eddyline::testing::TestLoop;
use eddyline::{
    Bootstrap, Closed, Context, Decoder, Encoder, Error, Event, Frame, Handler, Input, Layers,
    Payload, PipelineBuilder, Result, Sink, Stage, StageContext, WriteContext,
};

use crate::support::*;

/// Keeps writes until the flush, and brackets the whole stream.
pub struct Batching(pub Log, pub Vec<Payload>);

impl Stage for Batching {
    type ReadIn = Frame;
    type ReadOut = Frame;
    type WriteIn = Payload;
    type WriteOut = Payload;

    fn read(&mut self, cx: &mut impl StageContext<Self>, bytes: Frame) -> Result<()> {
        cx.fire_read(self, bytes);
        Ok(())
    }

    fn write(&mut self, _: &mut impl WriteContext<Self>, payload: Payload) -> Result<()> {
        self.1.push(payload);
        Ok(())
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        self.0.push(format!("stage {event:?}"));
        cx.fire(self, event);
        Ok(())
    }

    fn flush(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.1.drain(..).try_for_each(|payload| cx.write(payload))
    }

    fn close(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        cx.write("]".into())
    }

    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.0.push("stage registered");
        cx.write("[".into())
    }

    fn inactive(&mut self, _: &mut impl WriteContext<Self>, _: &Closed) {
        self.0.push("stage inactive");
    }
}

/// Makes a message of each word, and so has to respect a pause.
#[derive(Default)]
pub struct Words(VecDeque<Frame>);

impl Stage for Words {
    type ReadIn = Frame;
    type ReadOut = Frame;
    type WriteIn = Frame;
    type WriteOut = Frame;

    fn read(&mut self, cx: &mut impl StageContext<Self>, line: Frame) -> Result<()> {
        self.0.extend(line.split(|&byte| byte == b' ').map(Frame::copy_from_slice));
        self.resume(cx)
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, word: Frame) -> Result<()> {
        cx.write(word)
    }

    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        while !cx.is_held()
            && let Some(word) = self.0.pop_front()
        {
            cx.fire_read(self, word);
        }
        Ok(())
    }

    fn has_unread(&self) -> bool {
        !self.0.is_empty()
    }
}

fn text(p: PipelineBuilder) -> PipelineBuilder<impl Layers<In = String, Out = String>> {
    p.codec(Lines::new()).stage(Utf8::new())
}

#[test]
fn events_go_up_and_operations_go_down_in_order() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = test.open(|p| {
        p.stage(Batching(log.clone(), Vec::new())).codec(Lines::new()).handler(echo(log.probe()))
    });
    peer.send("a\nb\n");
    assert_eq!(peer.receive(), "[a\nb\n");
    peer.channel().fire_user_event("custom");
    peer.half_close();
    assert_eq!(peer.receive(), "]");
    let expected = "stage registered|registered|stage Active|active|read a|read b|stage ReadComplete|complete|\
        stage User(Any { .. })|custom|stage InputClosed|input closed|stage inactive|inactive";
    assert_eq!(log.all().join("|"), expected);
}

#[test]
fn a_write_to_a_channel_that_is_still_connecting_comes_after_registered() {
    let (rig, listener) = (Rig::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    rig.on_loop(move |local| {
        let build = |p: PipelineBuilder| {
            p.stage(Batching(Log::default(), Vec::new())).handler::<Probe>(Log::default().probe())
        };
        let channel = Bootstrap::new(local.handle()).connect_on(local, address, build).unwrap();
        channel.write("data".into()).unwrap();
        channel.close();
    });
    assert_eq!(read_to_end(patient(listener.accept().unwrap().0)), b"[data]");
}

#[test]
fn a_resume_starts_at_the_top_so_messages_held_anywhere_keep_their_order() {
    let (test, log) = (TestLoop::new(), Log::default());
    let pausing: Probe =
        log.probe().on_read(|cx, word| cx.write(word).map(|()| cx.pause_reading()));
    let peer = test.open(|p| p.codec(Lines::new()).stage(Words::default()).handler(pausing));
    peer.send("a b\nc d\n");
    peer.half_close();
    for expected in ["a\n", "b\n", "c\n", "d\n"] {
        assert_eq!((peer.receive(), log.count("input closed")), (expected.into(), 0));
        peer.channel().resume_reading();
    }
    peer.outcome().unwrap().unwrap();
    assert_eq!(log.count("complete"), 4);
}

#[test]
fn an_error_that_the_handler_lets_pass_costs_one_message() {
    let (test, log) = (TestLoop::new(), Log::default());
    let numbers = Map::new(
        |text: String| text.parse::<u8>().map_err(Error::protocol),
        |number: u8| Ok(number.to_string()),
    );
    let doubling = log
        .probe()
        .tolerating_errors()
        .on_read(|cx, number: u8| cx.write(number.checked_mul(2).ok_or(Error::other("too big"))?));
    let peer = test.open(|p| text(p).stage(numbers).handler::<Probe<u8, u8>>(doubling));
    peer.send(b"1\n\xFF\nx\n200\n2\n");
    assert_eq!(peer.receive(), "2\n4\n");
    assert_eq!(log.count("error: the peer broke the protocol"), 2);
    assert_eq!(log.count("error: too big"), 1);
    assert!(peer.outcome().is_none());
}

#[test]
fn a_handler_with_only_read_closes_on_an_error_and_ignores_a_user_event() {
    struct Minimal;
    impl Handler for Minimal {
        type In = String;
        type Out = &'static str;
        fn read(&mut self, cx: &mut Context<'_, Self>, _: String) -> Result<()> {
            cx.write("ok")
        }
    }
    let peer = TestLoop::new().open(|p| text(p).handler(Minimal));
    peer.channel().fire_user_event(7);
    peer.send(b"fine\n\xFF\nunread\n");
    peer.half_close();
    assert_eq!(peer.receive(), "ok\n");
    assert_fails(peer.outcome().unwrap(), "invalid utf-8");
}

/// Decodes without consuming, and fails half-way through encoding `bad`.
struct Faulty;

impl Decoder for Faulty {
    type Item = Frame;

    fn decode(&mut self, _: &mut Input) -> Result<Option<Frame>> {
        Ok(Some(Frame::default()))
    }
}

impl Encoder for Faulty {
    type Item = Frame;

    fn encode(&mut self, item: Frame, sink: &mut Sink<'_>) -> Result<()> {
        write!(sink, "<{}", item.len());
        sink.put(item.clone());
        assert_ne!(item, "panic");
        if item.starts_with(b"bad") { Err(Error::other("unencodable")) } else { Ok(()) }
    }
}

#[test]
fn a_decoder_that_makes_no_progress_is_an_error_and_not_a_loop() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = test.open(|p| p.codec(Faulty).handler::<Probe>(log.probe().tolerating_errors()));
    peer.send("x");
    peer.send("y");
    assert_eq!(log.input(), ["error: a decoder made a message out of no input"]);
    assert!(peer.output_ended());
}

#[test]
fn a_failed_encode_leaves_nothing_behind_with_or_without_a_stage_below() {
    for below in [None, Some(Batching(Log::default(), Vec::new()))] {
        let expected = if below.is_some() { "[<1a<1b]" } else { "<1a<1b" };
        let writer: Probe = Log::default().probe().on("active", |cx| {
            cx.write("a".into())?;
            assert_fails(cx.write("bad".into()), "unencodable");
            assert_fails(cx.write([b"bad", &pattern(MIB)[..]].concat().into()), "unencodable");
            cx.write("b".into())?;
            cx.write("panic".into())
        });
        let peer = TestLoop::new().open(|p| p.optional_stage(below).codec(Faulty).handler(writer));
        assert_eq!(peer.receive(), expected);
    }
}

#[test]
fn attributes_come_from_the_options_and_are_shared_with_handles() {
    #[derive(Clone, Debug, PartialEq)]
    struct Tenant(&'static str);
    let (test, options) =
        (TestLoop::new(), eddyline::ChannelOptions::new().attribute(Tenant("default")));
    let [changed, other] = [(); 2].map(|()| {
        let probe: Probe = Log::default().probe().on_read(|cx, _| {
            cx.set_attribute(1_u8);
            cx.write(cx.attribute::<Tenant>().unwrap().0.into())
        });
        test.open_with(options.clone(), |p| p.handler(probe))
    });
    changed.channel().set_attribute(Tenant("mine"));
    assert_eq!(changed.channel().attribute::<u8>(), None);
    [&changed, &other].into_iter().for_each(|peer| peer.send("?"));
    assert_eq!((changed.receive(), other.receive()), ("mine".into(), "default".into()));
    assert_eq!(changed.channel().attribute::<u8>(), Some(1));
}
