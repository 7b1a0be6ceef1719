//! What stages ask of their channel, each for as long as it says or stays in the pipeline.

use super::{ChannelState, Hold, LinkId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// Read, whatever holds the channel.
    Input,
    Pause,
    /// Do not end the output yet.
    Output,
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
        claims.retain(|&other| other != (stage, claim));
        claims.extend(is_made.then_some((stage, claim)));
        self.follow_claims();
    }

    /// Follows an edit.
    pub(crate) fn drop_claims_except(&mut self, stages: &[LinkId]) {
        self.rare().claims.retain(|(stage, _)| stages.contains(stage));
        self.follow_claims();
    }

    fn follow_claims(&mut self) {
        if self.is_claimed(Claim::Pause) {
            self.hold(Hold::Stage)
        } else {
            self.release(Hold::Stage)
        }
    }
}
