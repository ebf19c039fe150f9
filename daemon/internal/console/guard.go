package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// contentPolicy keeps the page to its own files, so that even text that got in as markup could do nothing.
const contentPolicy = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

const tokenForm = `<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="dark"><title>atlasd</title>
<form><label>This page needs the daemon's token: <input name="token" type="password" autofocus></label> <button>Open</button></form>
`

type guard struct {
	loopback bool
	hosts    []string
	digest   string // of the token; "" if there is none
	cookie   string
}

func newGuard(options Options) (guard, error) {
	if options.Listen == nil {
		return guard{}, errors.New("the console needs the address that it is served on")
	}
	address, err := netip.ParseAddrPort(options.Listen.String())
	if err != nil {
		return guard{}, err
	}
	g := guard{
		loopback: address.Addr().Unmap().IsLoopback(),
		hosts:    []string{"localhost"},
		cookie:   fmt.Sprint("atlasd_", address.Port()), // browsers share cookies between ports
	}
	if options.Token != "" {
		g.digest = digest(options.Token)
	} else if !g.loopback {
		return guard{}, fmt.Errorf("listening on %s, beyond loopback, needs a token: results show faces", address)
	}
	if name, err := os.Hostname(); err == nil && !g.loopback {
		g.hosts = append(g.hosts, hostName(name))
	}
	for _, host := range options.Hosts {
		g.hosts = append(g.hosts, hostName(host))
	}
	return g, nil
}

func digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.Trim(host, "[]."))
}

// Guard admits only requests that name this host and carry the token, if there is one.
func (c *Console) Guard(next http.Handler) http.Handler {
	g := c.guard
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		inAddress := g.digest != "" && g.accepts(digest(r.URL.Query().Get("token")))
		switch {
		case !g.knowsHost(r.Host):
			http.Error(w, "this host name is not among those in the daemon's settings", http.StatusForbidden)
		case inAddress && (r.URL.Path == "/" || r.URL.Path == "/plain"):
			g.signIn(w, r)
		case inAddress || g.admits(r):
			next.ServeHTTP(w, r)
		default:
			header.Set("WWW-Authenticate", "Bearer")
			header.Set("Content-Type", "text/html; charset=utf-8")
			w.WriteHeader(http.StatusUnauthorized)
			io.WriteString(w, tokenForm)
		}
	})
}

// knowsHost stops another site from reaching the daemon by pointing its own name here.
func (g guard) knowsHost(host string) bool {
	name := hostName(host)
	address, err := netip.ParseAddr(name)
	return slices.Contains(g.hosts, name) || err == nil && (address.IsLoopback() || !g.loopback)
}

func (g guard) admits(r *http.Request) bool {
	if g.digest == "" {
		return true
	}
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return g.accepts(digest(token))
	}
	cookie, err := r.Cookie(g.cookie)
	return err == nil && g.accepts(cookie.Value)
}

func (g guard) accepts(digest string) bool {
	return subtle.ConstantTimeCompare([]byte(digest), []byte(g.digest)) == 1
}

// signIn moves the token from the address bar, where others can read it, into a cookie.
func (g guard) signIn(w http.ResponseWriter, r *http.Request) {
	const year = 365 * 24 * 3600
	http.SetCookie(w, &http.Cookie{
		Name: g.cookie, Value: g.digest, Path: "/", MaxAge: year,
		HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode,
	})
	rest := r.URL.Query()
	rest.Del("token")
	http.Redirect(w, r, strings.TrimSuffix(r.URL.Path+"?"+rest.Encode(), "?"), http.StatusSeeOther)
}
