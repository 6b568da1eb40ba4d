//! From a Node's `osImage` to the value of the distribution label.

use serde::{Deserialize, Deserializer};

use crate::label::LabelValue;

pub(crate) const LABEL: &str = "x-kubernetes.io/distribution";

/// The built-in texts and their distributions. The first that is in the image decides. Kubermatic's come
/// first, so that no Node's label changes on a takeover; a text comes before any that is part of it.
const BUILT_IN: &[(&str, &str)] = &[
    ("flatcar", "flatcar"),
    ("red hat enterprise", "rhel"),
    ("rocky linux", "rockylinux"),
    ("rockylinux", "rockylinux"),
    ("ubuntu", "ubuntu"),
    ("rhel", "rhel"),
    ("centos", "centos"),
    ("container linux", "container-linux"),
    ("opensuse", "opensuse"),
    ("suse linux enterprise", "sles"),
    ("sles", "sles"),
    ("alibaba cloud linux", "alinux"),
    ("almalinux", "almalinux"),
    ("azure linux", "azurelinux"),
    ("bottlerocket", "bottlerocket"),
    ("buildroot", "buildroot"),
    ("container-optimized os", "cos"),
    ("raspbian", "raspbian"),
    ("debian", "debian"),
    ("fedora coreos", "fedora-coreos"),
    ("fedora", "fedora"),
    ("garden linux", "gardenlinux"),
    ("mariner", "mariner"),
    ("nixos", "nixos"),
    ("openeuler", "openeuler"),
    ("oracle linux", "oraclelinux"),
    ("photon", "photon"),
    ("talos", "talos"),
    ("windows", "windows"),
    ("k3s", "k3s"),
];

/// The user's own entry in the table of distributions.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DistributionMatch {
    /// The text to look for, in lower case.
    #[serde(deserialize_with = "search_text")]
    pub(crate) contains: String,
    #[serde(deserialize_with = "not_blank")]
    pub(crate) value: LabelValue,
}

fn search_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?.trim().to_lowercase();
    if text.is_empty() {
        Err(serde::de::Error::custom("an empty `contains` would match every image"))
    } else {
        Ok(text)
    }
}

fn not_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LabelValue, D::Error> {
    let value = Option::<LabelValue>::deserialize(deserializer)?.filter(|value| !value.as_str().is_empty());
    value.ok_or_else(|| serde::de::Error::custom("a distribution needs a `value`"))
}

/// The label's value for `os_image`. The user's `own` matches win.
pub(crate) fn detect(os_image: &str, own: &[DistributionMatch]) -> Option<String> {
    let image = os_image.to_lowercase();
    let own = own.iter().map(|entry| (entry.contains.as_str(), entry.value.as_str()));
    let found = own.chain(BUILT_IN.iter().copied()).find(|(text, _)| image.contains(text));
    found.map(|(_, value)| value.to_owned()).or_else(|| amazon_linux(&image))
}

/// Each major version of Amazon Linux counts as a distribution: `amzn2`, `amzn2023`.
fn amazon_linux(image: &str) -> Option<String> {
    let (_, rest) = image.split_once("amazon linux ").or_else(|| image.split_once("amzn"))?;
    let major = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    (1..=4).contains(&major.len()).then(|| format!("amzn{major}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_systems_are_recognised() {
        for (image, value) in [
            ("Ubuntu 22.04.5 LTS", "ubuntu"),
            ("Red Hat Enterprise Linux 10.0 (Coughlan)", "rhel"),
            ("Rocky Linux 9.6 (Blue Onyx)", "rockylinux"),
            ("Bottlerocket OS 1.50.0 (aws-k8s-1.34)", "bottlerocket"),
            ("Container-Optimized OS from Google", "cos"),
            ("Common Base Linux Mariner", "mariner"),
            ("Microsoft Azure Linux 4.0", "azurelinux"),
            ("Windows Server 2025 Datacenter", "windows"),
            ("Talos (v1.11.2)", "talos"),
            ("K3s v1.34.1+k3s1", "k3s"),
            ("SUSE Linux Enterprise Server 16.0", "sles"),
            ("AlmaLinux 10.0 (Purple Lion)", "almalinux"),
            ("Oracle Linux Server 9.5", "oraclelinux"),
            ("Debian GNU/Linux 11 (bullseye)", "debian"),
            ("Raspbian GNU/Linux 12 (bookworm)", "raspbian"),
            ("Fedora Linux 42 (Cloud Edition)", "fedora"),
            ("VMware Photon OS/Linux", "photon"),
            ("Garden Linux 1877.3", "gardenlinux"),
            ("Alibaba Cloud Linux 4", "alinux"),
            ("openEuler 24.03 (LTS)", "openeuler"),
            ("NixOS 24.11 (Vicuna)", "nixos"),
            ("Buildroot 2025.02", "buildroot"),
        ] {
            assert_eq!(detect(image, &[]).as_deref(), Some(value), "{image}");
        }
    }

    #[test]
    fn overlapping_names_always_get_the_same_label() {
        for (image, value) in [
            ("Amazon Linux 2", Some("amzn2")),
            ("Amazon Linux 2023.9.20251014", Some("amzn2023")),
            ("Amazon Linux 2027", Some("amzn2027")),
            ("Flatcar Container Linux by Kinvolk 4230.2.3 (Oklo)", Some("flatcar")),
            ("Container Linux by CoreOS 2512.3.0 (Oklo)", Some("container-linux")),
            ("Red Hat Enterprise Linux CoreOS 416.94.202410090804-0", Some("rhel")),
            ("CentOS Stream CoreOS 9.0.20250411-0", Some("centos")),
            ("Fedora CoreOS 42.20250901.3.0", Some("fedora-coreos")),
            ("openSUSE Leap 16.0", Some("opensuse")),
            ("macOS", None),
            ("Amazon Linux AMI", None),
            ("Docker Desktop", None),
        ] {
            assert_eq!(detect(image, &[]).as_deref(), value, "{image}");
        }
    }

    #[test]
    fn the_bare_words_that_kubermatic_matched_still_match() {
        for word in ["ubuntu", "rhel", "rockylinux", "amzn2", "centos", "sles"] {
            assert_eq!(detect(word, &[]).as_deref(), Some(word));
            assert_eq!(detect(&format!("my-{}-image", word.to_uppercase()), &[]).as_deref(), Some(word));
        }
    }

    #[test]
    fn no_built_in_entry_hides_a_later_one() {
        for (text, value) in BUILT_IN {
            assert_eq!(detect(text, &[]).as_deref(), Some(*value));
        }
    }
}
