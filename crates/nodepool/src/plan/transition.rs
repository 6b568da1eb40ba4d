//! The rollout rule: whether a Node's way to its new labels and taints needs a turn.

use crate::{attributes::Change, last_turn::LastTurn};

/// The changes of labels and taints between what a pool last applied to a Node and what it asks for now. Repairs of
/// drift and annotations are not among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Transition {
    pub(crate) changes: Vec<Change>,
}

/// What a transition must wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Nothing, because it at most adds labels.
    Nothing,
    /// It undoes a rollout that has not ended. It needs no turn, and a drain only if it evicts.
    Undo,
    Turn,
}

impl Transition {
    /// `last_turn` is that of the Node's turn in a rollout that has not ended.
    pub(crate) fn need(&self, last_turn: Option<&LastTurn>) -> Need {
        let mut disruptive =
            self.changes.iter().filter(|change| is_taint(change) || change.withdraws_label()).peekable();
        if disruptive.peek().is_none() {
            return Need::Nothing;
        }
        // An undo whose own drain has timed out is tried after the others, like any other change.
        let may_undo = last_turn.filter(|it| it.blocked.is_none() || !self.evicts());
        if may_undo.is_some_and(|it| disruptive.all(|change| it.is_undone_by(change))) {
            Need::Undo
        } else {
            Need::Turn
        }
    }

    /// Whether it sets a `NoExecute` taint.
    pub(crate) fn evicts(&self) -> bool {
        self.changes.iter().any(Change::evicts)
    }

    /// Whether any pod could be removed for it, a DaemonSet's included.
    pub(crate) fn may_remove_pods(&self) -> bool {
        self.changes.iter().any(|change| change.evicts() || change.withdraws_label())
    }

    /// Whether it removes a taint and sets none. That makes room for pods, so it never waits for them or the window.
    pub(crate) fn lifts_taint(&self) -> bool {
        let taints = || self.changes.iter().filter(|change| is_taint(change));
        taints().next().is_some() && taints().all(|change| change.to.is_none())
    }
}

fn is_taint(change: &Change) -> bool {
    change.id.taint_key().is_some()
}
