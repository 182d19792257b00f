# Chromium with a new profile, which connects to nothing by itself. Arguments: its DevTools port, and one more flag.
chromium=$(command -v chromium || command -v chromium-browser) || { echo "missing: chromium" && exit 127; }
home=/dev/shm/chromium-$1 # in memory, so that no snapshot has its cookies
rm -rf "$home" && mkdir -p "$home" /etc/chromium/policies/managed || exit
# Debian's launcher fails without this folder, which the image `host` leaves out.
[ -d /etc/chromium.d ] || { mkdir -p /etc/chromium.d && : >/etc/chromium.d/README; }
# Chromium ignores SSL_CERT_FILE, but takes authorities as a policy.
authorities=$(awk '{ sub(/\r/, "") } /END CERTIFICATE/ { printf "\""; on = 0 } on { printf "%s", $0 }
	/BEGIN CERTIFICATE/ { printf "%s\"", n++ ? "," : ""; on = 1 }' "${SSL_CERT_FILE:-/dev/null}")
cat >"$home"/policy.json <<END
{"CACertificates": [$authorities], "BrowserSignin": 0, "SyncDisabled": true, "SafeBrowsingProtectionLevel": 0,
"ComponentUpdatesEnabled": false, "MetricsReportingEnabled": false, "BrowserNetworkTimeQueriesEnabled": false,
"DefaultSearchProviderEnabled": false, "SearchSuggestEnabled": false, "AlternateErrorPagesEnabled": false,
"NetworkPredictionOptions": 2, "DnsOverHttpsMode": "off", "DNSInterceptionChecksEnabled": false, "QuicAllowed": false,
"HttpsUpgradesEnabled": false, "TranslateEnabled": false, "SpellcheckEnabled": false, "PasswordManagerEnabled": false,
"AutofillAddressEnabled": false, "AutofillCreditCardEnabled": false, "NewTabPageLocation": "about:blank",
"DownloadDirectory": "/workspace"}
END
ln -sf "$home"/policy.json /etc/chromium/policies/managed/sandbox-mcp.json
# Services with no switch get a URL on a port that Chromium never dials. The environment has no secrets.
nowhere=https://localhost:1/
exec env -i PATH="$PATH" HOME="$home" DISPLAY=:77 LANG=C.UTF-8 "$chromium" --user-data-dir="$home"/profile \
	--remote-debugging-port="$1" "$2" --remote-allow-origins=sandbox-mcp://host \
	--no-sandbox --test-type --no-first-run --password-store=basic --log-level=3 \
	--disable-gpu --enable-unsafe-swiftshader --disable-smooth-scrolling --disk-cache-size=33554432 \
	--disable-background-timer-throttling --disable-backgrounding-occluded-windows --disable-renderer-backgrounding \
	--disable-background-networking --disable-component-update --disable-domain-reliability --disable-breakpad \
	--disable-features=AutofillServerCommunication,OptimizationHints,OptimizationGuideModelDownloading,MediaRouter,AimEnabled,BackForwardCache \
	--gaia-url=$nowhere --gcm-checkin-url=$nowhere --component-updater=url-source=$nowhere about:blank
