//! Replies that are owed.

use std::cell::RefCell;
use std::rc::Rc;

use eddyline::codec::Lines;
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::{Frame, Promise};

use crate::support::*;

type Tokens = Rc<RefCell<Vec<Promise<Frame>>>>;

/// Owes a reply to each `?`, and echoes other lines in their turn.
fn owing(test: &TestLoop, log: &Log) -> (TestPeer<Frame>, Tokens) {
    let tokens = Tokens::default();
    let taken = Rc::clone(&tokens);
    let probe: Probe = log.probe().on_read(move |cx, line: Frame| match &line[..] {
        b"?" => Ok(taken.borrow_mut().push(cx.reply_later())),
        _ => cx.reply(line),
    });
    (test.open(|p| p.codec(Lines::new()).handler(probe)), tokens)
}

fn answer(tokens: &Tokens, index: usize, text: &'static str) {
    let token = tokens.borrow_mut().remove(index);
    std::thread::spawn(move || token.complete(Ok(text.into()))).join().unwrap();
}

#[test]
fn replies_leave_in_request_order() {
    let (peer, tokens) = owing(&TestLoop::new(), &Log::default());
    peer.send("a\n?\nb\n?\nc\n");
    answer(&tokens, 1, "second");
    assert_eq!(peer.receive(), "a\n");
    answer(&tokens, 0, "first");
    assert_eq!(peer.receive(), "first\nb\nsecond\nc\n");
}

#[test]
fn what_a_reply_owes_in_turn_keeps_its_place() {
    let probe: Probe = Log::default().probe().on_read(|cx, line: Frame| match &line[..] {
        b"one step" => cx.offload(|| (), |_, cx, ()| cx.reply(line)),
        b"two steps" => cx.offload(
            || (),
            |_, cx, ()| {
                cx.offload(|| line, |_, cx, line| cx.write(line)).and(cx.reply("and more".into()))
            },
        ),
        _ => cx.reply(line),
    });
    let peer = TestLoop::new().open(|p| p.codec(Lines::new()).handler(probe));
    peer.send("one step\na\ntwo steps\nb\n");
    assert_eq!(peer.receive(), "one step\na\ntwo steps\nand more\nb\n");
}

#[test]
fn reading_pauses_while_sixteen_are_owed() {
    let (peer, tokens) = owing(&TestLoop::new(), &Log::default());
    peer.send("?\n".repeat(40));
    assert_eq!(tokens.borrow().len(), 16);
    (0..3).for_each(|_| answer(&tokens, 0, "!"));
    assert_eq!((peer.receive(), tokens.borrow().len()), ("!\n!\n!\n".into(), 16));
}

#[test]
fn a_half_close_and_a_shutdown_wait_for_tokens_but_not_for_timers() {
    for shutting_down in [false, true] {
        let test = TestLoop::new();
        let (peer, tokens) = owing(&test, &Log::default());
        peer.channel().call(|_: &mut Probe, cx| Ok(_ = cx.schedule(secs(9999), |_, _| Ok(()))));
        peer.send("?\n");
        if shutting_down {
            test.handle().shutdown_gracefully(secs(0), secs(1000));
        }
        peer.half_close();
        test.advance(secs(999));
        assert!(!peer.output_ended());
        answer(&tokens, 0, "worth the wait");
        assert_eq!(peer.receive(), "worth the wait\n");
        peer.outcome().unwrap().unwrap();
    }
}

#[test]
fn a_dropped_token_is_an_error_in_its_turn() {
    let (peer, tokens) = owing(&TestLoop::new(), &Log::default());
    peer.send("?\n?\n");
    tokens.borrow_mut().pop();
    assert!(!peer.output_ended());
    answer(&tokens, 0, "first");
    peer.half_close();
    assert_eq!(peer.receive(), "first\n");
    assert_fails(peer.outcome().unwrap(), "dropped without an answer");
}

#[test]
fn after_a_failed_reply_no_later_one_takes_its_place() {
    let (peer, tokens) = owing(&TestLoop::new(), &Log::default());
    peer.send("?\n?\n");
    answer(&tokens, 1, "would pass for the first");
    tokens.borrow_mut().clear();
    assert_eq!((peer.receive(), peer.output_ended()), ("".into(), true));
}

#[test]
fn offloaded_work_runs_off_the_loop_and_its_panic_is_an_error() {
    let rig = Rig::new();
    let client = rig.client(|p, probe: Probe| {
        p.codec(Lines::new()).handler(probe.on_read(|cx, line: Frame| {
            let work =
                move || format!("{} {}", std::thread::current().name().unwrap(), line[0] as char);
            cx.offload(work, |_, cx, answer| cx.write(answer.into()))
        }))
    });
    std::io::Write::write_all(&mut &client, b"a\n\n").unwrap();
    assert_eq!(read_to_end(client), b"eddyline-blocking a\n");
    assert_fails(rig.log.closed().to_result(), "panicked: index out of bounds");
}

#[test]
fn a_completion_hands_the_handler_back_and_delays_no_close() {
    let ((answered, soon), (_unanswered, never)) = (Promise::new(), Promise::new());
    let mut completions = vec![never, soon];
    let probe: Probe = Log::default().probe().on("active", move |cx| {
        Ok(completions
            .drain(..)
            .for_each(|completion| cx.when_done(completion, |_, cx, text| cx.write(text?))))
    });
    let peer = TestLoop::new().open(|p| p.handler(probe));
    answered.complete(Ok("done".into()));
    assert_eq!(peer.receive(), "done");
    peer.half_close();
    peer.outcome().unwrap().unwrap();
}
