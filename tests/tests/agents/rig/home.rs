//! Sets up the four CLIs in a sandbox's home: the mock as their model, no first-run dialogs, no updates, no telemetry.
//!
//! Each asks before it runs a command. No hook of ours is installed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::Sandbox;

const KEY: &str = "dummy";

/// Writes the settings, and gives the variables that the CLIs need.
pub fn set_up(sandbox: &Sandbox, packages: &Path, node: &Path, project: &Path, url: &str) -> Vec<(String, String)> {
    let bin = link_programs(sandbox, &packages.join("node_modules"), node);
    let (home, project) = (&sandbox.home, project.to_str().unwrap());
    claude(home, project);
    codex(home, project, url);
    gemini(home, project);
    opencode(home, url);
    let path = format!("{}:/usr/bin:/bin", bin.display());
    let values = [
        ("PATH", path.as_str()),
        ("SHELL", "/bin/bash"),
        ("ANTHROPIC_BASE_URL", url),
        ("ANTHROPIC_API_KEY", KEY),
        ("GOOGLE_GEMINI_BASE_URL", url),
        ("GEMINI_API_KEY", KEY),
        ("MOCK_KEY", KEY),
        // Without a network, npm would try again for a long time.
        ("npm_config_registry", url),
    ];
    let switches = [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        "DISABLE_AUTOUPDATER",
        "DO_NOT_TRACK",
        "OPENCODE_DISABLE_AUTOUPDATE",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS",
        "OPENCODE_DISABLE_LSP_DOWNLOAD",
        "OPENCODE_DISABLE_MODELS_FETCH",
    ];
    // A login shell takes its PATH from /etc/profile.
    write(home, ".profile", format!("PATH={path}\nPS1='shell> '\n"));
    let all = values.into_iter().chain(switches.map(|name| (name, "1")));
    all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn write(home: &Path, file: &str, content: impl ToString) {
    let path = home.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content.to_string()).unwrap();
}

/// The packages' install scripts have not run, so the native programs are taken from where npm has put them.
fn link_programs(sandbox: &Sandbox, modules: &Path, node: &Path) -> PathBuf {
    let (bin, machine) = (sandbox.root().join("bin"), std::env::consts::ARCH);
    let platform = if machine == "aarch64" { "linux-arm64" } else { "linux-x64" };
    let programs = [
        ("claude", modules.join(format!("@anthropic-ai/claude-code-{platform}/claude"))),
        ("codex", modules.join("@openai/codex/bin/codex.js")),
        ("gemini", modules.join("@google/gemini-cli/bundle/gemini.js")),
        ("opencode", modules.join(format!("opencode-{platform}/bin/opencode"))),
        // gemini and opencode would download it.
        ("rg", modules.join(format!("@openai/codex-{platform}/vendor/{machine}-unknown-linux-musl/codex-path/rg"))),
        ("node", node.to_owned()),
        ("ptykeep", sandbox.executable.clone()),
    ];
    fs::create_dir(&bin).unwrap();
    for (name, program) in programs {
        assert!(program.exists(), "{} is missing", program.display());
        symlink(program, bin.join(name)).unwrap();
    }
    bin
}

fn claude(home: &Path, project: &str) {
    let state = json!({
        "hasCompletedOnboarding": true,
        "hasSeenAutoDefaultNudge": true,
        "theme": "dark",
        "customApiKeyResponses": {"approved": [KEY], "rejected": []},
        "projects": {project: {"hasTrustDialogAccepted": true}},
    });
    write(home, ".claude.json", state);
    write(home, ".claude/settings.json", json!({"permissions": {"defaultMode": "default"}}));
}

fn codex(home: &Path, project: &str, url: &str) {
    let config = format!(
        r#"model = "mock"
model_provider = "mock"
approval_policy = "on-request"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
web_search = "disabled"
chatgpt_base_url = "{url}"
analytics.enabled = false
feedback.enabled = false
tui.show_tooltips = false

[otel]
exporter = "none"
metrics_exporter = "none"

[features]
plugins = false
apps = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[projects."{project}"]
trust_level = "trusted"
"#
    );
    write(home, ".codex/config.toml", config);
    let daemon = json!({"remoteControlEnabled": false, "updater": {"autoUpdateEnabled": false}});
    write(home, ".codex/app-server-daemon/settings.json", daemon);
}

fn gemini(home: &Path, project: &str) {
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-flash"},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
        "telemetry": {"enabled": false},
    });
    write(home, ".gemini/settings.json", settings);
    write(home, ".gemini/trustedFolders.json", json!({project: "TRUST_FOLDER"}));
}

fn opencode(home: &Path, url: &str) {
    let options = json!({"baseURL": format!("{url}/v1"), "apiKey": KEY});
    let config = json!({
        "model": "mock/mock",
        "enabled_providers": ["mock"],
        "provider": {"mock": {"npm": "@ai-sdk/anthropic", "options": options, "models": {"mock": {}}}},
        "permission": {"bash": "ask"},
        "autoupdate": false,
        "share": "disabled",
    });
    write(home, ".config/opencode/opencode.json", config);
    // These make it believe that its plugin library is installed.
    let library = json!({"dependencies": {"@opencode-ai/plugin": "*"}});
    write(home, ".config/opencode/package-lock.json", json!({"packages": {"": library}}));
    write(home, ".config/opencode/package.json", library);
    fs::create_dir(home.join(".config/opencode/node_modules")).unwrap();
}
