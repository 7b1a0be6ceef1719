//! Notices a channel that has fallen silent.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use crate::{ChannelState, Error, ErrorKind, Event, Result, Stage, StageContext, WriteContext};

/// Output leaves the kernel without telling anyone, so its progress is sampled.
const SAMPLES_PER_PERIOD: u32 = 4;
const SHORTEST_PERIOD: Duration = Duration::from_millis(1);

/// The [user event](crate::Handler::user_event) that [`Timeouts`] sends, once a period for as long
/// as the silence lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    /// Nothing has been read.
    Read,
    /// Nothing has been flushed, and no earlier output has moved.
    Write,
    /// Neither.
    All,
}

/// Sends [`Idle`] events, for heartbeats, and closes a channel that times out.
///
/// Below a codec any byte counts as a read, and above it only a whole message does. The read clock
/// does not run while the channel is paused or back-pressure stops it, and starts again when it
/// resumes. To drop a peer that neither sends nor reads just as fast, also set a
/// [`delivery_timeout`](Self::delivery_timeout). Periods are at least a millisecond.
///
/// ```
/// # use std::time::Duration;
/// # use eddyline::{Layers, PipelineBuilder, Frame, Payload, stage::Timeouts};
/// # fn build(p: PipelineBuilder) -> PipelineBuilder<impl Layers<In = Frame, Out = Payload>> {
/// let heartbeat = Duration::from_secs(10);
/// p.stage(Timeouts::new().write_idle(heartbeat).read_timeout(3 * heartbeat))
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Timeouts<R, W> {
    alarms: Vec<Alarm>,
    /// `None` until the channel is active.
    activity: Option<Activity>,
    has_read: bool,
    passes: PhantomData<fn(R, W)>,
}

#[derive(Clone, Copy, Debug)]
struct Alarm {
    kind: Kind,
    period: Duration,
    rang_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Idle(Idle),
    ReadTimeout,
    DeliveryTimeout,
}

#[derive(Debug)]
struct Activity {
    read_at: Instant,
    wrote_at: Instant,
    flushed: u64,
    acknowledged: u64,
    /// Since when output has been waiting without progress, as far as the samples show.
    stalled_at: Option<Instant>,
}

impl<R: 'static, W: 'static> Timeouts<R, W> {
    /// Watches for nothing yet.
    pub fn new() -> Self {
        Self { alarms: Vec::new(), activity: None, has_read: false, passes: PhantomData }
    }

    /// Sends [`Idle::Read`] after `period`.
    pub fn read_idle(self, period: Duration) -> Self {
        self.with(Kind::Idle(Idle::Read), period)
    }

    /// Sends [`Idle::Write`] after `period`.
    pub fn write_idle(self, period: Duration) -> Self {
        self.with(Kind::Idle(Idle::Write), period)
    }

    /// Sends [`Idle::All`] after `period`.
    pub fn all_idle(self, period: Duration) -> Self {
        self.with(Kind::Idle(Idle::All), period)
    }

    /// Raises [`ErrorKind::TimedOut`] and closes the channel when nothing has been read for
    /// `timeout`.
    pub fn read_timeout(self, timeout: Duration) -> Self {
        self.with(Kind::ReadTimeout, timeout)
    }

    /// Raises [`ErrorKind::TimedOut`] and aborts the channel when written output has not moved for
    /// `timeout`, even if the kernel has taken it. It can come up to a quarter late.
    pub fn delivery_timeout(self, timeout: Duration) -> Self {
        self.with(Kind::DeliveryTimeout, timeout)
    }

    fn with(mut self, kind: Kind, period: Duration) -> Self {
        self.alarms.retain(|alarm| alarm.kind != kind);
        self.alarms.reserve_exact(1);
        self.alarms.push(Alarm { kind, period: period.max(SHORTEST_PERIOD), rang_at: None });
        self
    }

    fn start(&mut self, cx: &mut impl WriteContext<Self>) {
        if self.activity.is_none() && cx.is_connected() {
            let now = cx.local_loop().now();
            let flushed = cx.bytes_written();
            self.activity = Some(Activity {
                read_at: now,
                wrote_at: now,
                flushed,
                acknowledged: 0,
                stalled_at: None,
            });
            self.schedule_check(cx, now);
        }
    }

    /// Activity never touches the timer. A check that comes too early just sets the next one.
    fn schedule_check(&self, cx: &mut impl WriteContext<Self>, now: Instant) {
        let Some(activity) = &self.activity else { return };
        if let Some(delay) = self.alarms.iter().map(|alarm| alarm.next_check(activity, now)).min() {
            cx.schedule(delay, |this, cx| {
                this.check(cx);
                Ok(())
            });
        }
    }

    fn check(&mut self, cx: &mut impl StageContext<Self>) {
        let now = cx.local_loop().now();
        let Some(activity) = &mut self.activity else { return };
        if !cx.is_reading() {
            activity.read_at = now;
        }
        if self.alarms.iter().any(Alarm::watches_output) {
            activity.sample_output(cx, now);
        }
        while let Some(alarm) = self.take_due(now) {
            self.ring(cx, alarm);
        }
        self.schedule_check(cx, now);
    }

    fn take_due(&mut self, now: Instant) -> Option<Alarm> {
        let activity = self.activity.as_ref()?;
        let alarm =
            self.alarms.iter_mut().find(|alarm| alarm.time_left(activity, now).is_zero())?;
        alarm.rang_at = Some(now);
        Some(*alarm)
    }

    fn ring(&mut self, cx: &mut impl StageContext<Self>, Alarm { kind, period, .. }: Alarm) {
        let waiting_for = match kind {
            Kind::Idle(idle) if cx.is_open() || idle == Idle::Read => {
                return cx.fire(self, Event::User(Box::new(idle)));
            }
            Kind::Idle(_) => return,
            Kind::ReadTimeout => "input",
            Kind::DeliveryTimeout => "the peer to take output",
        };
        let error = Error::from(ErrorKind::TimedOut { waiting_for, after: period });
        cx.fire(self, Event::Error(error.clone()));
        if kind == Kind::DeliveryTimeout { cx.abort_with(error) } else { cx.close_with(error) }
    }

    fn note_read(&mut self, state: &ChannelState) {
        if let Some(activity) = &mut self.activity {
            activity.read_at = state.local_loop().now();
        }
    }
}

impl Alarm {
    fn watches_output(&self) -> bool {
        !matches!(self.kind, Kind::Idle(Idle::Read) | Kind::ReadTimeout)
    }

    fn time_left(&self, activity: &Activity, now: Instant) -> Duration {
        let since = match self.kind {
            Kind::Idle(Idle::Read) | Kind::ReadTimeout => activity.read_at,
            Kind::Idle(Idle::Write) => activity.wrote_at,
            Kind::Idle(Idle::All) => activity.read_at.max(activity.wrote_at),
            Kind::DeliveryTimeout => activity.stalled_at.unwrap_or(now),
        };
        self.period.saturating_sub(now - self.rang_at.map_or(since, |rang_at| rang_at.max(since)))
    }

    fn next_check(&self, activity: &Activity, now: Instant) -> Duration {
        let longest =
            if self.watches_output() { self.period / SAMPLES_PER_PERIOD } else { self.period };
        self.time_left(activity, now).min(longest)
    }
}

impl Activity {
    fn sample_output(&mut self, state: &ChannelState, now: Instant) {
        if self.acknowledged == state.bytes_written() {
            return;
        }
        let before = std::mem::replace(&mut self.acknowledged, state.bytes_acknowledged());
        let (moved, waiting) =
            (self.acknowledged > before, self.acknowledged < state.bytes_written());
        // Output that left before any sample saw it waiting counts from its flush.
        if moved && (waiting || self.stalled_at.is_some()) {
            self.wrote_at = now;
        }
        self.stalled_at = waiting.then(|| self.stalled_at.filter(|_| !moved).unwrap_or(now));
    }
}

impl<R: 'static, W: 'static> Default for Timeouts<R, W> {
    fn default() -> Self {
        Self::new()
    }
}

impl<R: 'static, W: 'static> Stage for Timeouts<R, W> {
    type ReadIn = R;
    type ReadOut = R;
    type WriteIn = W;
    type WriteOut = W;

    const IS_TRANSPARENT: bool = true;

    #[inline]
    fn read(&mut self, cx: &mut impl StageContext<Self>, message: R) -> Result<()> {
        self.has_read = true;
        cx.fire_read(self, message);
        Ok(())
    }

    #[inline]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, message: W) -> Result<()> {
        cx.write(message)
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        match event {
            Event::Active => self.start(cx),
            Event::ReadComplete if std::mem::take(&mut self.has_read) => self.note_read(cx),
            _ => {}
        }
        cx.fire(self, event);
        Ok(())
    }

    fn flush(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        if let Some(activity) = &mut self.activity
            && (activity.flushed < cx.bytes_written() || cx.spooled_bytes() > 0)
        {
            (activity.flushed, activity.wrote_at) = (cx.bytes_written(), cx.local_loop().now());
        }
        Ok(())
    }

    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        self.note_read(cx);
        Ok(())
    }

    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.start(cx);
        Ok(())
    }
}
