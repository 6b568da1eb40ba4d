//! The flags that concern Google Cloud.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use reconcile_core::{
    Key,
    labels::is_dns_subdomain,
    service::{parse_duration, parse_name},
};
use url::Url;

use super::{Account, Pool, Principal, project::check_project};
use crate::{api::GoogleAccess, model::storage::broker::BrokerError};

const DEFAULT_SECRET: (&str, &str) = ("google-cloud-key", "key.json");

#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None, next_help_heading = "Pub/Sub broker")]
pub(crate) struct GoogleArgs {
    /// The Google Cloud project of objects that name none.
    #[arg(long, value_parser = parse_project)]
    project: Option<String>,

    /// Use the Pub/Sub emulator at this address. No credentials are read or sent, and IAM is left alone.
    #[arg(long, env = "PUBSUB_EMULATOR_HOST", value_name = "HOST:PORT", value_parser = parse_emulator_host)]
    pubsub_emulator_host: Option<String>,

    /// Let objects of a namespace act as a Google service account, through workload identity. May be repeated.
    #[arg(long, value_name = "NAMESPACE=EMAIL", value_delimiter = ',', requires = "workload_identity_provider")]
    #[arg(value_parser = |text: &str| parse_pair(text, str::parse::<Account>))]
    pub allow_google_service_account: Vec<(String, Account)>,

    /// Let objects of a namespace that have no credentials use this process's own in a project. May be repeated.
    #[arg(long, value_name = "NAMESPACE=PROJECT", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| parse_pair(text, parse_project))]
    pub allow_controller_identity: Vec<(String, String)>,

    /// How Google knows this cluster: projects/PROJECT/locations/LOCATION/clusters/NAME on GKE, else
    /// projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME.
    #[arg(long, value_name = "RESOURCE")]
    pub workload_identity_provider: Option<Pool>,

    /// A service account key for this process's own identity. Without it: Application Default Credentials.
    #[arg(long, value_name = "FILE")]
    pub controller_key_file: Option<PathBuf>,

    /// How often a key that is in use is read again.
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = parse_duration)]
    pub key_refresh_interval: Duration,

    /// How long a deleted object waits for credentials that work, before it leaves its resources behind.
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = parse_duration)]
    pub cleanup_timeout: Duration,

    /// Where Pub/Sub is.
    #[arg(long, default_value = "https://pubsub.googleapis.com", value_name = "URL", value_parser = parse_endpoint)]
    pubsub_endpoint: String,

    /// Where IAM is.
    #[arg(long, default_value = "https://iam.googleapis.com", value_name = "URL", value_parser = parse_endpoint)]
    pub iam_endpoint: String,

    /// Where the Security Token Service is.
    #[arg(long, default_value = "https://sts.googleapis.com", value_name = "URL", value_parser = parse_endpoint)]
    pub sts_endpoint: String,

    /// Where the Service Account Credentials API is.
    #[arg(long, default_value = "https://iamcredentials.googleapis.com", value_name = "URL")]
    #[arg(value_parser = parse_endpoint)]
    pub iam_credentials_endpoint: String,
}

impl GoogleArgs {
    /// The emulator's URL. An empty variable counts as none.
    fn emulator(&self) -> Option<&str> {
        self.pubsub_emulator_host.as_deref().filter(|url| !url.is_empty())
    }

    pub(crate) fn is_emulated(&self) -> bool {
        self.emulator().is_some()
    }

    pub(crate) fn pubsub_endpoint(&self) -> &str {
        self.emulator().unwrap_or(&self.pubsub_endpoint)
    }

    /// The project that an object names or else the default one, if it is safe to put into a URL.
    pub(crate) fn project<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str, BrokerError> {
        let project = named.or(self.project.as_deref());
        let project = project.ok_or("no project is known: set spec.project, or run the controller with --project");
        project.map_err(str::to_owned).and_then(check_project).map_err(BrokerError::Refused)
    }

    /// As whom an object of `namespace` acts in `project`.
    pub(crate) fn principal(
        &self,
        namespace: &str,
        project: &str,
        access: &GoogleAccess,
    ) -> Result<Principal, BrokerError> {
        if let Some(account) = &access.google_service_account {
            let account = self.allowed_account(namespace, account)?.clone();
            return Ok(Principal::Workload { namespace: namespace.to_owned(), account });
        }
        let (name, key) = access.secret.as_ref().map_or(DEFAULT_SECRET, |secret| (&secret.name, &secret.key));
        if !is_dns_subdomain(name) {
            return Err(BrokerError::Refused(format!("\"{name:.64}\" is no name of a Secret")));
        }
        // knative-gcp's webhook wrote the default Secret into objects that named none.
        let or_controller = (name, key) == DEFAULT_SECRET
            && self.allow_controller_identity.iter().any(|allowed| allowed.0 == namespace && allowed.1 == project);
        Ok(Principal::Key { secret: Key::namespaced(namespace, name), key: key.to_owned(), or_controller })
    }

    /// The account of that address, if an administrator lets `namespace` use it.
    pub(crate) fn allowed_account(&self, namespace: &str, address: &str) -> Result<&Account, BrokerError> {
        let mut allowed = self.allow_google_service_account.iter();
        let found = allowed.find(|allowed| allowed.0 == namespace && allowed.1.as_str() == address);
        found.map(|(_, account)| account).ok_or_else(|| {
            BrokerError::Refused(format!(
                "the namespace {namespace} may not act as {address:.100}; \
                 an administrator can allow it with --allow-google-service-account"
            ))
        })
    }

    /// Reads flags as the command line would.
    #[cfg(test)]
    pub(crate) fn from_flags(flags: &[&str]) -> Result<Self, clap::Error> {
        use clap::FromArgMatches;

        let command = Self::augment_args(clap::Command::new("channel").no_binary_name(true));
        Self::from_arg_matches(
            &command.mut_arg("pubsub_emulator_host", |arg| arg.env(None)).try_get_matches_from(flags)?,
        )
    }
}

fn parse_project(text: &str) -> Result<String, String> {
    check_project(text.trim()).map(str::to_owned)
}

fn parse_pair<T>(text: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<(String, T), String> {
    let (namespace, value) = text.split_once('=').ok_or("expected a namespace, then =, then what it may use")?;
    Ok((parse_name(namespace.trim())?, parse(value.trim())?))
}

fn parse_endpoint(text: &str) -> Result<String, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
    url.map(|url| url.origin().ascii_serialization()).ok_or_else(|| "expected an http or https URL with no path".into())
}

fn parse_emulator_host(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Ok(String::new()),
        url if url.contains("://") => parse_endpoint(url),
        host => parse_endpoint(&format!("http://{host}")).map_err(|_| "expected a host and a port".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_emulator_takes_the_place_of_the_endpoint_unless_its_host_is_empty() {
        let cases = [
            ("localhost:8085", "http://localhost:8085"),
            (" http://[::1]:8085/ ", "http://[::1]:8085"),
            ("", "https://pubsub.googleapis.com"),
        ];
        for (host, endpoint) in cases {
            let args = GoogleArgs::from_flags(&["--pubsub-emulator-host", host]).unwrap();
            assert_eq!((args.pubsub_endpoint(), args.is_emulated()), (endpoint, !host.is_empty()));
        }
    }

    #[test]
    fn an_objects_project_comes_before_the_default_and_cannot_change_a_url() {
        let args = GoogleArgs::from_flags(&["--project=default"]).unwrap();
        assert_eq!((args.project(None), args.project(Some("example.com:own"))), (Ok("default"), Ok("example.com:own")));
        for project in ["..", "a/topics/b", "a?b", "a%2Fb", "-", "a b"] {
            assert!(args.project(Some(project)).is_err(), "{project}");
        }
        assert!(GoogleArgs::from_flags(&[]).unwrap().project(None).unwrap_err().to_string().contains("--project"));
    }

    #[test]
    fn mistakes_in_flags_are_named() {
        let cases = [
            ("--allow-controller-identity=shop", "expected a namespace"),
            ("--allow-google-service-account=shop=orders", "no Google service account"),
            ("--allow-google-service-account=a=orders@my-shop.iam.gserviceaccount.com", "--workload-identity-provider"),
            ("--iam-endpoint=iam.example", "http or https"),
        ];
        for (flag, complaint) in cases {
            let error = GoogleArgs::from_flags(&[flag]).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
