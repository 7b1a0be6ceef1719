//! What stages ask of their channel, each for as long as it says or stays in the pipeline.

use std::mem;

use super::{ChannelState, Hold, LinkId};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// Read, whatever holds the channel.
    Input,
    Pause,
    /// It keeps this many bytes of output back.
    Output(usize),
}

impl ChannelState {
    /// Whether a stage [requires input](crate::WriteContext::require_input).
    #[inline]
    pub fn is_input_required(&self) -> bool {
        self.is_claimed(Claim::Input)
    }

    #[inline]
    pub(super) fn is_claimed(&self, claim: Claim) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.claims.iter().any(|(_, made)| *made == claim))
    }

    pub(crate) fn claim(&mut self, stage: LinkId, claim: Claim, is_made: bool) {
        let claims = &mut self.rare().claims;
        let kind = mem::discriminant(&claim);
        claims.retain(|(owner, other)| (*owner, mem::discriminant(other)) != (stage, kind));
        claims.extend(is_made.then_some((stage, claim)));
        self.follow_claims();
    }

    /// What stages keep back of the output.
    #[inline]
    pub(super) fn kept_bytes(&self) -> usize {
        let kept = |(_, claim): &_| if let Claim::Output(bytes) = *claim { bytes } else { 0 };
        self.rare.as_ref().map_or(0, |rare| rare.claims.iter().map(kept).sum())
    }

    pub(crate) fn keep_output(&mut self, stage: LinkId, bytes: usize) -> Result<()> {
        self.note_fullness();
        self.claim(stage, Claim::Output(bytes), bytes > 0);
        self.enforce_limits()
    }

    /// Counts as unsent what the stages that `is_lost` picks have kept.
    pub(crate) fn lose_kept_output(&mut self, is_lost: impl Fn(LinkId) -> bool) {
        let Some(rare) = &mut self.rare else { return };
        rare.claims.retain(|&(stage, claim)| match claim {
            Claim::Output(bytes) if is_lost(stage) => {
                rare.unwritten += bytes as u64;
                false
            }
            _ => true,
        });
        self.follow_claims();
    }

    /// Follows an edit.
    pub(crate) fn drop_claims_except(&mut self, stages: &[LinkId]) {
        self.lose_kept_output(|stage| !stages.contains(&stage));
        self.rare().claims.retain(|(stage, _)| stages.contains(stage));
        self.follow_claims();
    }

    fn follow_claims(&mut self) {
        if self.kept_bytes() == 0 {
            mem::take(&mut self.rare().kept_flushes).into_iter().for_each(|it| self.await_sent(it));
        }
        if self.is_claimed(Claim::Pause) {
            self.hold(Hold::Stage)
        } else {
            self.release(Hold::Stage)
        }
    }
}
