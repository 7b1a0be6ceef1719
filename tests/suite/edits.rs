//! Changes to live pipelines.

use eddyline::codec::{Delimited, LengthField, Lines, Utf8};
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::{Frame, Framed, Payload, Result, Stage, StageContext, WriteContext};

use crate::pipelines::{Batching, Words};
use crate::support::*;

/// Upper-cases what goes up.
struct Shout<const TAKES_EARLIER_INPUT: bool>;

impl<const TAKES: bool> Stage for Shout<TAKES> {
    type ReadIn = Frame;
    type ReadOut = Frame;
    type WriteIn = Payload;
    type WriteOut = Payload;

    const TAKES_EARLIER_INPUT: bool = TAKES;

    fn read(&mut self, cx: &mut impl StageContext<Self>, bytes: Frame) -> Result<()> {
        cx.fire_read(self, bytes.to_ascii_uppercase().into());
        Ok(())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, payload: Payload) -> Result<()> {
        cx.write(payload)
    }
}

/// Greets the first line and leaves.
struct Login;

impl Stage for Login {
    type ReadIn = Frame;
    type ReadOut = Frame;
    type WriteIn = Frame;
    type WriteOut = Frame;

    fn read(&mut self, cx: &mut impl StageContext<Self>, name: Frame) -> Result<()> {
        let key = cx.key();
        cx.remove_stage(key);
        cx.schedule(secs(1), |_, _| panic!("a stage's timers leave with it"));
        cx.write([b"hello ", &name[..]].concat().into())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, line: Frame) -> Result<()> {
        cx.write(line)
    }
}

/// Checks that `input`, in two reads split anywhere, gives `expected` within a minute.
fn at_every_split<M>(input: &[u8], expected: &[u8], open: impl Fn(&TestLoop) -> TestPeer<M>) {
    for (first, second) in (0..=input.len()).map(|at| input.split_at(at)) {
        let test = TestLoop::new();
        let peer = open(&test);
        peer.send(first);
        peer.send(second);
        test.advance(secs(60));
        peer.half_close();
        assert_eq!(peer.receive(), Frame::copy_from_slice(expected), "split after {}", first.len());
        peer.outcome().unwrap().unwrap();
    }
}

#[test]
fn a_stage_can_remove_itself() {
    at_every_split(b"ann\na\nb\n", b"hello ann\na\nb\n", |test| {
        test.open(|p| p.codec(Lines::new()).stage(Login).handler(echo(Log::default().probe())))
    });
}

#[test]
fn a_swapped_codec_gets_the_unread_input_and_the_handler_keeps_its_timers() {
    at_every_split(b"a\nswap\nb\nc;d;", b"a\nswap\nb\nc;d;timer;", |test| {
        test.open(|p| {
            let p = p.codec(Lines::new());
            let lines = p.key();
            p.handler::<Probe>(Log::default().probe().on_read(move |cx, frame| {
                if frame == "swap" {
                    cx.schedule(secs(1), |_, cx| cx.write("timer".into()));
                    cx.replace_stage(lines, Framed::new(Delimited::new(";")));
                }
                cx.write(frame)
            }))
        })
    });
}

#[test]
fn everything_from_a_stage_upwards_can_be_replaced() {
    let (input, expected) = (
        [&b"upgrade\n"[..], &framed("a\n"), &framed("b")].concat(),
        [&b"ok\n"[..], &framed("!"), &framed("a\n"), &framed("b")].concat(),
    );
    at_every_split(&input, &expected, |test| {
        test.open(|p| {
            let p = p.codec(Lines::new());
            let lines = p.key();
            p.handler::<Probe>(Log::default().probe().on_read(move |cx, _| {
                let successor =
                    echo(Log::default().probe()).on("registered", |cx| cx.write("!".to_owned()));
                cx.replace_from(lines, |p| {
                    p.codec(LengthField::u32_be()).stage(Utf8::new()).handler(successor)
                });
                cx.write("ok".into())
            }))
        })
    });
}

#[test]
fn stages_of_one_type_are_told_apart_and_can_come_and_go_many_times() {
    let test = TestLoop::new();
    let peer = test.open(|p| {
        let p = p.codec(Lines::new());
        let (lines, mut words) = (p.key(), Vec::new());
        p.handler::<Probe>(Log::default().probe().on_read(
            move |cx, frame: Frame| match &frame[..] {
                b"+" => Ok(words.push(cx.insert_above(lines, Words::default()))),
                b"-" => Ok(cx.remove_stage(words.remove(0))),
                _ => cx.write(frame),
            },
        ))
    });
    peer.send("a b\n+\n+\nc d\n-\ne f\n-\ng h\n");
    assert_eq!(peer.receive(), "a b\nc\nd\ne\nf\ng h\n");
    peer.send("+\n-\n".repeat(20_000) + "i j\n");
    assert_eq!(peer.receive(), "i j\n");
}

fn starting<const TAKES: bool>(test: &TestLoop, log: &Log) -> TestPeer<Frame> {
    test.open(|p| {
        let p = p.codec(Lines::new());
        let lines = p.key();
        p.handler::<Probe>(log.probe().on_read(move |cx, line| {
            if line == "start" {
                cx.insert_below(lines, Shout::<TAKES>);
            }
            cx.write(line)
        }))
    })
}

#[test]
fn unread_input_passes_through_a_stage_that_is_inserted_below() {
    at_every_split(b"a\nstart\nb\nc\n", b"a\nstart\nB\nC\n", |test| {
        starting::<true>(test, &Log::default())
    });
}

#[test]
fn a_stage_like_tls_cannot_start_over_input_that_was_already_read() {
    let (test, log) = (TestLoop::new(), Log::default());
    let (honest, injected) =
        (starting::<false>(&test, &Log::default()), starting::<false>(&test, &log));
    honest.send("start\n");
    honest.send("secret\n");
    assert_eq!(honest.receive(), "start\nSECRET\n");
    injected.send("start\ninjected\n");
    assert_eq!(
        log.input(),
        [
            "read start",
            "error: the peer broke the protocol: input arrived too early for the stage that was to be added"
        ]
    );
    assert!(injected.output_ended());
}

#[test]
fn an_edit_that_would_discard_input_or_names_no_stage_changes_nothing() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = test.open(|p| {
        let p = p.codec(Lines::new());
        let lines = p.key();
        let p = p.stage(Words::default());
        let words = p.key();
        p.handler::<Probe>(log.probe().tolerating_errors().on_read(move |cx, word: Frame| {
            match &word[..] {
                b"replace" => {
                    Ok(cx.replace_from(lines, |p| p.handler::<Probe>(Log::default().probe())))
                }
                b"remove" => Ok(cx.remove_stage(words)),
                _ => cx.write(word),
            }
        }))
    });
    peer.send("replace a\nremove b\nremove\nremove\nc d\n");
    assert_eq!(peer.receive(), "a\nb\nc d\n");
    assert_eq!(log.count("error: the edit was not made, because it would discard input"), 2);
    assert_eq!(log.count("error: an edit names a stage that is not in the pipeline"), 1);
}

#[test]
fn a_stage_is_flushed_before_it_is_removed() {
    let peer = TestLoop::new().open(|p| {
        let p = p.stage(Batching(Log::default(), Vec::new()));
        let batching = p.key();
        p.handler::<Probe>(
            Log::default()
                .probe()
                .on_read(move |cx, bytes| cx.write(bytes).map(|()| cx.remove_stage(batching))),
        )
    });
    peer.send("kept");
    assert_eq!(peer.receive(), "[kept");
}

#[test]
fn old_handles_get_their_message_back_once_the_type_has_changed() {
    let (test, log) = (TestLoop::new(), Log::default());
    let entries = log.clone();
    let upgrading: Probe = log.probe().on_read(move |cx, _| {
        cx.channel().write("accepted too late".into()).unwrap();
        Ok(cx.replace_handler(|p| p.stage(Utf8::new()).handler(echo(entries.probe()))))
    });
    let peer = test.open(|p| p.codec(Lines::new()).handler(upgrading));
    peer.send("upgrade\nnext\n");
    let refused = peer.channel().write("frame".into()).unwrap_err();
    assert_eq!(refused.message, "frame");
    assert_fails(Err::<(), _>(refused), "takes another type now");
    log.channel::<String>(1).write("string".to_owned()).unwrap();
    assert_eq!(peer.receive(), "next\nstring\n");
    assert_fails(test.result(peer.channel().flush()), "113 bytes unsent");
    peer.channel().close();
    peer.half_close();
    assert_eq!((log.closed().error.is_none(), log.closed().unsent), (true, 17 + 96));
}

#[test]
fn unread_input_above_a_transparent_stage_goes_to_the_pipeline_that_replaces_both() {
    let log = Log::default();
    let peer =
        TestLoop::new().open(|p| {
            let (p, log) = (p.stage(eddyline::stage::Timeouts::new()), log.clone());
            let key = p.key();
            p.codec(Lines::new()).handler::<Probe>(log.probe().on_read(move |cx, _| {
                Ok(cx.replace_from(key, |p| p.handler::<Probe>(log.probe())))
            }))
        });
    peer.send("switch\nraw\nbytes");
    assert_eq!(log.input(), ["read switch", "read raw\\nbytes"]);
}
