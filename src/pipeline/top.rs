//! The link that holds the handler.

use std::any::{Any, TypeId};

use super::down::{Below, Outbound};
use super::link::{Inbound, Letter, Link, Order, Unread, take};
use super::{Context, Event, Handler};
use crate::error::{Error, Result};
use crate::state::{ChannelState, LinkId};

pub(crate) type Call<H> = Box<dyn FnOnce(&mut H, &mut Context<'_, H>) -> Result<()>>;

pub(super) struct Top<H> {
    handler: H,
    id: LinkId,
}

impl<H: Handler> Top<H> {
    pub(super) fn new(handler: H) -> Self {
        Self { handler, id: LinkId::next() }
    }

    fn call(
        &mut self,
        state: &mut ChannelState,
        mut below: Below<'_, H::Out>,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>) -> Result<()>,
    ) {
        if let Err(error) =
            callback(&mut self.handler, &mut Context::new(state, &mut below, self.id))
        {
            self.handle_error(state, below.erased(), error);
        }
    }

    #[cold]
    fn handle_error(
        &mut self,
        state: &mut ChannelState,
        mut below: Below<'_, H::Out>,
        error: Error,
    ) {
        if let Err(unhandled) =
            self.handler.error(&mut Context::new(state, &mut below, self.id), error)
        {
            state.close_with(unhandled);
        }
    }
}

impl<H: Handler> Inbound<H::In, H::Out> for Top<H> {
    #[inline(always)]
    fn read(
        &mut self,
        state: &mut ChannelState,
        below: &mut impl Outbound<H::Out>,
        message: H::In,
    ) {
        state.note_message_delivered();
        if let Err(error) = self.handler.read(&mut Context::new(state, below, self.id), message) {
            self.handle_error(state, below.relend().erased(), error);
        }
    }

    fn event(&mut self, state: &mut ChannelState, below: Below<'_, H::Out>, event: Event) {
        self.call(state, below, |handler, cx| match event {
            Event::Active => {
                cx.note_active();
                handler.active(cx)
            }
            Event::ReadComplete => handler.read_complete(cx),
            Event::WritabilityChanged(writable) => handler.writability_changed(cx, writable),
            Event::InputClosed => handler.input_closed(cx),
            Event::User(event) => handler.user_event(cx, event),
            Event::Error(error) => Err(error),
            Event::Shutdown => handler.shutdown(cx),
        });
    }

    #[inline]
    fn send_down(
        &mut self,
        state: &mut ChannelState,
        below: &mut impl Outbound<H::Out>,
        order: Order<'_>,
    ) -> Option<Result<()>> {
        match order {
            Order::Write(message) => take(message).map(|message| below.write(state, message)),
            Order::Pass(operation) => Some(below.pass(state, operation)),
        }
    }
}

impl<H: Handler> Link<H::In, H::Out> for Top<H> {
    fn id(&self) -> LinkId {
        self.id
    }

    fn open(
        &mut self,
        state: &mut ChannelState,
        mut below: Below<'_, H::Out>,
        letter: &mut Letter<'_>,
    ) {
        match letter {
            Letter::Call(target, call, delivered) if target.is_none_or(|id| id == self.id) => {
                if let Some(call) = take::<Call<H>>(*call) {
                    **delivered = true;
                    self.call(state, below, call);
                }
            }
            Letter::Register(new) if new.contains(&self.id) => {
                self.call(state, below.erased(), H::registered);
                if state.is_active() {
                    self.call(state, below, H::active);
                }
            }
            Letter::Inactive(closed) => {
                self.handler.inactive(&mut Context::new(state, &mut below, self.id), closed)
            }
            _ => {}
        }
    }

    fn top_type(&self) -> TypeId {
        TypeId::of::<H::Out>()
    }

    fn unread(&self) -> Unread {
        Unread::default()
    }

    fn take_unread(&mut self) -> Option<H::In> {
        None
    }

    fn takes_earlier_input(&self) -> bool {
        true
    }

    fn take_above(&mut self) -> Option<Box<dyn Any>> {
        None
    }
}
