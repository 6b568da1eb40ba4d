//! Warns of the end of the ingress's certificate, in the log, in a metric and in a condition.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use reconcile_core::{runtime::Labels, service::Service};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::{sync::watch, time::sleep};
use tracing::warn;

use super::x509::Fields;
use crate::api::{Check, NotReady};

const READ_INTERVAL: Duration = Duration::from_secs(2);
/// The warning comes in the last fifth of a certificate's life, as cert-manager renews it when a third is left.
const WARNING_SHARE: i32 = 5;
const MAX_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Expiry {
    at: Timestamp,
    pub check: Check,
}

impl Expiry {
    fn of(certificate: &Fields, now: Timestamp) -> Self {
        let (at, life) = (certificate.not_after, certificate.not_after.duration_since(certificate.not_before));
        let fault = |reason, verb| {
            Err(NotReady::blocked(reason, format!("the ingress's TLS certificate {verb} at {at}; renew it")))
        };
        let check = match at.duration_since(now) {
            left if left.is_negative() => fault("CertificateExpired", "expired"),
            left if left < (life / WARNING_SHARE).min(MAX_WARNING) => fault("CertificateExpiring", "expires"),
            _ => Ok(()),
        };
        Self { at, check }
    }

    async fn read(directory: &Path) -> Option<Self> {
        let pem = tokio::fs::read_to_string(directory.join("tls.crt")).await.ok()?;
        let certificate = CertificateDer::from_pem_slice(pem.trim_start_matches('\u{feff}').as_bytes()).ok()?;
        Some(Self::of(&Fields::of(&certificate)?, Timestamp::now()))
    }
}

/// Keeps `expiry` current for the certificate in `directory`.
pub(super) fn follow(service: &Service, directory: PathBuf, expiry: watch::Sender<Option<Expiry>>) {
    let latest = expiry.subscribe();
    let help = "When the ingress's TLS certificate expires";
    service.metrics().gauge("channel_certificate_expiration_timestamp_seconds", help, move || {
        let at = latest.borrow().as_ref().and_then(|expiry| expiry.at.as_second().try_into().ok());
        Vec::from_iter(at.map(|at| (Labels::new(), at)))
    });
    service.tasks().spawn("certificate expiry", async move {
        loop {
            if let Some(read) = Expiry::read(&directory).await
                && expiry.borrow().as_ref() != Some(&read)
            {
                if let Err(fault) = &read.check {
                    warn!("{}", fault.message);
                }
                expiry.send_replace(Some(read));
            }
            sleep(READ_INTERVAL).await;
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_comes_after_a_renewal_was_due_and_at_most_30_days_ahead() {
        let day = |days: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(days * 24);
        for (life, age, reason) in [
            (90, 61, None),
            (90, 73, Some("CertificateExpiring")),
            (90, 91, Some("CertificateExpired")),
            (3650, 3619, None),
            (3650, 3621, Some("CertificateExpiring")),
        ] {
            let certificate = Fields { not_before: day(0), not_after: day(life), common_name: None };
            let found = Expiry::of(&certificate, day(age)).check.err().map(|fault| fault.reason);
            assert_eq!(found.as_deref(), reason, "{age} of {life} days");
        }
    }
}
