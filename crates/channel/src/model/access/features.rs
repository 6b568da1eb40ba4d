//! Which security features are on: what the flags say, else what Knative says. All of it is pure.

use std::collections::BTreeMap;

use clap::ValueEnum;
use reconcile_core::service::tls::{Authentication, TransportEncryption};
use url::Url;

use crate::api::NotReady;

/// The discovery URL by which Knative means the API server.
const API_SERVER_URL: &str = "https://kubernetes.default.svc";

/// Who may send to an object that no EventPolicy applies to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum DefaultAuthorization {
    /// The ServiceAccounts of its namespace.
    #[default]
    AllowSameNamespace,
    /// Every caller with a valid token.
    AllowAll,
    /// Nobody.
    DenyAll,
}

/// What is known of Knative's `config-features`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum KnativeFeatures {
    Absent,
    Present(BTreeMap<String, String>),
    /// Knative is installed, and its ConfigMap may not be read.
    Unreadable(String),
}

/// The flags that override Knative's switches.
#[derive(Clone, Debug, Default)]
pub(crate) struct Overrides {
    pub authentication: Option<Authentication>,
    pub default_authorization: Option<DefaultAuthorization>,
    pub transport_encryption: Option<TransportEncryption>,
    pub discovery_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Features {
    pub authentication: Authentication,
    pub default_authorization: DefaultAuthorization,
    pub transport_encryption: TransportEncryption,
    /// Where the keys that sign tokens are published, if not on the API server.
    pub discovery_url: Option<String>,
    /// Why what is asked for cannot be done. No event is accepted then.
    pub fault: Option<NotReady>,
}

impl Features {
    pub(crate) fn of(flags: &Overrides, knative: &KnativeFeatures, has_certificate: bool) -> Self {
        let mut features = Self::default();
        if let Err(cause) = features.read(flags, knative) {
            // The dispatcher goes on, and must not leave out tokens that destinations may need.
            features.authentication = flags.authentication.unwrap_or(Authentication::Required);
            features.fault = Some(NotReady::blocked("KnativeFeaturesUnusable", cause));
        } else if features.transport_encryption != TransportEncryption::Disabled && !has_certificate {
            let message = "Knative's transport-encryption is on, and the ingress has no certificate; \
                           set --ingress-tls-directory, or override the switch with --transport-encryption=disabled";
            features.fault = Some(NotReady::blocked("CertificateMissing", message));
        }
        features
    }

    /// Whether tokens are checked and sent.
    pub(crate) fn uses_tokens(&self) -> bool {
        self.authentication != Authentication::Off
    }

    fn read(&mut self, flags: &Overrides, knative: &KnativeFeatures) -> Result<(), String> {
        self.transport_encryption =
            knative.unless(flags.transport_encryption, "transport-encryption", named)?.unwrap_or_default();
        // Knative's senders attach no token unless its switch is on, and that is off where it is not set.
        let unset = if *knative == KnativeFeatures::Absent { Authentication::Required } else { Authentication::Off };
        self.authentication = knative.unless(flags.authentication, "authentication-oidc", switch)?.unwrap_or(unset);
        if self.uses_tokens() {
            self.default_authorization =
                knative.unless(flags.default_authorization, "default-authorization-mode", named)?.unwrap_or_default();
            let url = knative.unless(flags.discovery_url.clone(), "oidc-discovery-base-url", parse_discovery_url)?;
            self.discovery_url = url.filter(|url| url != API_SERVER_URL);
        }
        Ok(())
    }
}

impl KnativeFeatures {
    /// The value of `flag` if it has one, else that of `key`.
    fn unless<T>(&self, flag: Option<T>, key: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        match (flag, self) {
            (Some(value), _) => Ok(Some(value)),
            (None, Self::Absent) => Ok(None),
            (None, Self::Unreadable(cause)) => Err(format!("cannot tell what Knative asks for: {cause}")),
            (None, Self::Present(data)) => {
                let text = data.get(key).map(|text| text.trim()).filter(|text| !text.is_empty());
                text.map(parse).transpose().map_err(|error| format!("{key} in Knative's config-features: {error}"))
            }
        }
    }
}

fn named<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, true).map_err(|_| format!("{:?} is not a known value", format!("{text:.64}")))
}

fn switch(text: &str) -> Result<Authentication, String> {
    match text.to_ascii_lowercase().as_str() {
        "enabled" => Ok(Authentication::Required),
        // Knative takes `allowed` for any switch, and does not turn this one on for it.
        "disabled" | "allowed" => Ok(Authentication::Off),
        _ => Err("expected enabled or disabled".to_owned()),
    }
}

pub(crate) fn parse_discovery_url(text: &str) -> Result<String, String> {
    let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
    let url = Url::parse(text).ok().filter(is_plain).ok_or("expected an http or https URL without credentials")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knative(data: &[(&str, &str)]) -> KnativeFeatures {
        KnativeFeatures::Present(data.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    #[test]
    fn knatives_switches_count_in_any_case_unless_a_flag_overrides_them() {
        let knative = knative(&[
            ("authentication-oidc", " Enabled\n"),
            ("transport-encryption", "Strict"),
            ("default-authorization-mode", "Deny-All"),
            ("oidc-discovery-base-url", "https://kubernetes.default.svc/"),
        ]);
        let expected = Features {
            authentication: Authentication::Required,
            default_authorization: DefaultAuthorization::DenyAll,
            transport_encryption: TransportEncryption::Strict,
            ..Features::default()
        };
        assert_eq!(Features::of(&Overrides::default(), &knative, true), expected);
        let flags = Overrides { authentication: Some(Authentication::Audit), ..Overrides::default() };
        assert_eq!(
            Features::of(&flags, &knative, true),
            Features { authentication: Authentication::Audit, ..expected }
        );
    }

    #[test]
    fn with_nothing_set_tokens_are_required_unless_knative_is_installed() {
        let authentication = |knative| Features::of(&Overrides::default(), &knative, true).authentication;
        assert_eq!(
            [KnativeFeatures::Absent, knative(&[])].map(authentication),
            [Authentication::Required, Authentication::Off]
        );
    }

    #[test]
    fn what_cannot_be_read_or_done_is_a_fault_unless_flags_leave_nothing_open() {
        let all_off = Overrides {
            authentication: Some(Authentication::Off),
            transport_encryption: Some(TransportEncryption::Disabled),
            ..Overrides::default()
        };
        let on = ("authentication-oidc", "enabled");
        for (knative, cause) in [
            (knative(&[("authentication-oidc", "true")]), "authentication-oidc in Knative's"),
            (knative(&[("transport-encryption", "strikt")]), "\"strikt\" is not a known value"),
            (knative(&[on, ("default-authorization-mode", "deny")]), "default-authorization-mode"),
            (knative(&[on, ("oidc-discovery-base-url", "issuer")]), "expected an http or https URL"),
            (knative(&[("transport-encryption", "permissive")]), "has no certificate"),
            (KnativeFeatures::Unreadable("forbidden".to_owned()), "forbidden"),
        ] {
            let fault = Features::of(&Overrides::default(), &knative, false).fault.unwrap();
            assert!(fault.message.contains(cause), "{fault:?}");
            assert_eq!(Features::of(&all_off, &knative, false).fault, None);
        }
    }
}
