//! A handler that edits and pauses its pipeline as its input says, against a model that has no
//! pipeline. Each byte is a command and is echoed. Stages above the codec add to what passes them.

#![no_main]

use std::time::Duration;

use eddyline::codec::FixedLength;
use eddyline::testing::TestLoop;
use eddyline::{
    Context, Frame, Framed, Handler, Payload, Result, Stage, StageContext, StageKey, WriteContext,
};
use libfuzzer_sys::fuzz_target;

const MAX_STAGES: usize = 8;

enum Command {
    Insert(u8),
    Remove(usize),
    Replace(usize, u8),
    SwapCodec,
    ReplaceAll,
    Pause,
    Nothing,
}

fn command(byte: u8, stages: usize) -> Command {
    let argument = byte / 8;
    match (byte % 8, stages) {
        (0 | 1, ..MAX_STAGES) => Command::Insert(argument),
        (2, 1..) => Command::Remove(usize::from(argument) % stages),
        (3, 1..) => Command::Replace(usize::from(argument) % stages, argument),
        (4, _) => Command::SwapCodec,
        (5, _) if argument == 0 => Command::ReplaceAll,
        (6, _) => Command::Pause,
        _ => Command::Nothing,
    }
}

fn model(input: &[u8]) -> Vec<u8> {
    let mut stages = Vec::new();
    let echo = |&byte: &u8| {
        let byte = stages.iter().fold(byte, |byte, &amount| byte.wrapping_add(amount));
        match command(byte, stages.len()) {
            Command::Insert(amount) => stages.push(amount),
            Command::Remove(index) => _ = stages.remove(index),
            Command::Replace(index, amount) => stages[index] = amount,
            Command::ReplaceAll => stages.clear(),
            Command::SwapCodec | Command::Pause | Command::Nothing => {}
        }
        byte
    };
    input.iter().map(echo).collect()
}

struct Add(u8);

impl Stage for Add {
    type ReadIn = Frame;
    type ReadOut = Frame;
    type WriteIn = Payload;
    type WriteOut = Payload;

    fn read(&mut self, cx: &mut impl StageContext<Self>, byte: Frame) -> Result<()> {
        cx.fire_read(self, vec![byte[0].wrapping_add(self.0)].into());
        Ok(())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, byte: Payload) -> Result<()> {
        cx.write(byte)
    }
}

struct Editor {
    codec: StageKey<Framed<FixedLength>>,
    stages: Vec<StageKey<Add>>,
}

macro_rules! editing {
    ($builder:expr) => {{
        let builder = $builder.codec(FixedLength::new(1));
        let codec = builder.key();
        builder.handler(Editor { codec, stages: Vec::new() })
    }};
}

impl Handler for Editor {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, byte: Frame) -> Result<()> {
        assert!(!cx.is_held(), "a message came during a pause or before an edit");
        match command(byte[0], self.stages.len()) {
            Command::Insert(amount) => self.stages.push(match self.stages.last() {
                Some(&stage) => cx.insert_below(stage, Add(amount)),
                None => cx.insert_above(self.codec, Add(amount)),
            }),
            Command::Remove(index) => cx.remove_stage(self.stages.remove(index)),
            Command::Replace(index, amount) => {
                self.stages[index] = cx.replace_stage(self.stages[index], Add(amount))
            }
            Command::SwapCodec => {
                self.codec = cx.replace_stage(self.codec, Framed::new(FixedLength::new(1)))
            }
            Command::ReplaceAll => cx.replace_from(self.codec, |p| editing!(p)),
            Command::Pause => {
                cx.pause_reading();
                cx.schedule(Duration::from_millis(1), |_, cx| {
                    cx.resume_reading();
                    Ok(())
                });
            }
            Command::Nothing => {}
        }
        cx.write(byte)
    }
}

fuzz_target!(|reads: Vec<(&[u8], u8)>| {
    let test = TestLoop::new();
    let peer = test.open(|p| editing!(p));
    for &(bytes, millis) in &reads {
        peer.send(bytes);
        test.advance(Duration::from_millis(millis.into()));
    }
    peer.half_close();
    test.advance(Duration::from_secs(3600));
    let input: Vec<_> = reads.iter().flat_map(|&(bytes, _)| bytes.iter().copied()).collect();
    assert_eq!(peer.receive(), model(&input));
    peer.outcome().expect("it has closed").expect("with no error");
});
