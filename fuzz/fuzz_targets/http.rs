//! Both HTTP codecs. Any split of the input gives the same messages, and a message that one side
//! has taken arrives unchanged when it is passed on, so nothing can be smuggled through a proxy.

#![no_main]

use std::cell::RefCell;
use std::fmt::Debug;
use std::rc::Rc;

use arbitrary::Arbitrary;
use eddyline::http::{
    Aggregator, ClientCodec, Head, Headers, Method, Outbound, Request, Response, ServerCodec,
    StatusCode, Whole,
};
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::{Context, Handler, Result};
use libfuzzer_sys::fuzz_target;

/// Random bytes would seldom get past the first line.
const WORDS: [&str; 20] = [
    "GET / HTTP/1.1\r\nHost: a\r\n",
    "POST /a?b HTTP/1.1\r\nHost: a\r\n",
    "HEAD / HTTP/1.0\r\nHost: a\r\n",
    "HTTP/1.1 200 OK\r\n",
    "HTTP/1.0 404 \r\n",
    "HTTP/1.1 100 Continue\r\n",
    "HTTP/1.1 304\r\n",
    "Content-Length: ",
    "Transfer-Encoding: ",
    "Transfer-Encoding: chunked\r\n\r\n",
    "Connection: close\r\n",
    "Connection: keep-alive\r\n",
    "Expect: 100-continue\r\n",
    "A: b\r\n",
    "chunked",
    "3\r\nabc\r\n",
    "0\r\n",
    "3",
    "\r\n",
    "\n",
];

#[derive(Arbitrary, Debug)]
enum Piece<'a> {
    Word(u8),
    Bytes(&'a [u8]),
}

/// Keeps each message, and answers it if it can.
struct Keeper<R, W>(Rc<RefCell<Vec<Whole<R>>>>, Option<W>);

impl<R: Head, W: Head + Clone> Handler for Keeper<R, W> {
    type In = Whole<R>;
    type Out = Outbound<W>;

    fn read(&mut self, cx: &mut Context<'_, Self>, message: Whole<R>) -> Result<()> {
        self.0.borrow_mut().push(message);
        self.1.clone().map_or(Ok(()), |answer| cx.write(answer.into()))
    }
}

/// The messages in some input, and whether the channel closed cleanly.
type Outcome<H> = (Vec<Whole<H>>, bool);

fn feed<M>(peer: &TestPeer<M>, input: &[u8], step: usize) -> bool {
    input.chunks(step).for_each(|read| peer.send(read));
    peer.half_close();
    peer.outcome().expect("it has closed").is_ok()
}

fn requests(input: &[u8], step: usize, max_head: usize) -> Outcome<Request> {
    let kept = Rc::default();
    let keeper = Keeper(Rc::clone(&kept), Some(Response::new(StatusCode::NOT_FOUND)));
    let codec = ServerCodec::new().max_head(max_head);
    let peer = TestLoop::new().open(|p| p.stage(codec).stage(Aggregator::new()).handler(keeper));
    let is_clean = feed(&peer, input, step);
    (kept.take(), is_clean)
}

fn client(max_head: usize, keeper: Keeper<Response, Request>) -> TestPeer<Outbound<Request>> {
    let codec = ClientCodec::new().max_head(max_head);
    TestLoop::new().open(|p| p.stage(codec).stage(Aggregator::new()).handler(keeper))
}

fn responses(input: &[u8], step: usize, max_head: usize) -> Outcome<Response> {
    let kept = Rc::default();
    let peer = client(max_head, Keeper(Rc::clone(&kept), None));
    for method in [Method::GET, Method::HEAD, Method::GET] {
        assert!(peer.channel().write(Request::new(method, "a", "/").unwrap().into()).is_ok());
    }
    let is_clean = feed(&peer, input, step);
    (kept.take(), is_clean)
}

fn check_passing_on(request: &Whole<Request>) {
    let fields = |headers: &Headers| {
        let mut headers = headers.clone();
        ["content-length", "transfer-encoding"].into_iter().for_each(|name| headers.remove(name));
        format!("{headers:?}")
    };
    let summary = |Whole { head, body, trailers, .. }: &Whole<Request>| {
        let line = format!("{} {}", head.method(), head.target());
        (line, fields(head.headers()), body.clone(), fields(trailers))
    };
    // HTTP/1.0 allows what HTTP/1.1 does not, and the codec may add a field.
    let headers = request.head.headers();
    if headers.get("host").is_none()
        || headers.get("expect").is_some()
        || headers.iter().count() > 255
    {
        return;
    }
    let peer = client(0, Keeper(Rc::default(), None));
    let Whole { head, body, trailers, .. } = request.clone();
    for part in [Outbound::Head(head), Outbound::Body(body.into()), Outbound::End(trailers)] {
        assert!(peer.channel().write(part).is_ok());
    }
    peer.send([]);
    let (passed_on, is_clean) = requests(&peer.receive(), usize::MAX, usize::MAX);
    assert!(is_clean && passed_on.iter().map(summary).eq([summary(request)]));
}

fn assert_same<T: Debug>(whole: &T, split: &T) {
    assert_eq!(format!("{whole:?}"), format!("{split:?}"));
}

fuzz_target!(|case: (u8, u16, Vec<Piece<'_>>)| {
    let (step, max_head) = (usize::from(case.0) + 1, usize::from(case.1));
    let input = Vec::from_iter(case.2.iter().flat_map(|piece| match *piece {
        Piece::Word(index) => WORDS[usize::from(index) % WORDS.len()].as_bytes().to_vec(),
        Piece::Bytes(bytes) => bytes.to_vec(),
    }));
    let [whole, split] = [usize::MAX, step].map(|step| requests(&input, step, max_head));
    assert_same(&whole, &split);
    whole.0.iter().for_each(check_passing_on);
    let [whole, split] = [usize::MAX, step].map(|step| responses(&input, step, max_head));
    assert_same(&whole, &split);
});
