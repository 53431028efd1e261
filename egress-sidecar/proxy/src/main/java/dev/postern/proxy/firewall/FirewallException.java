package dev.postern.proxy.firewall;

/** The kernel's rules could not be read or changed. */
public final class FirewallException extends Exception {
    private static final long serialVersionUID = 1;

    FirewallException(String problem) {
        super(problem);
    }

    public String problem() {
        return String.valueOf(getMessage());
    }
}
