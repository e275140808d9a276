#!/usr/bin/env perl
# Lists what a crate's documentation shows, an item a line, and fails on a type that could not grow or not be made.
# Usage: public.pl FOLDER, the one with all.html.
use strict;
use warnings;
use File::Find;

chdir shift or die "$!\n";
my (@pages, %lines, @faults);
find({ no_chdir => 1, wanted => sub { push @pages, $_ if /\/(struct|enum|trait|fn|type|constant|macro)\.\w+\.html$/ } }, '.');

sub text {
    my $text = shift =~ s/<\/?div[^>]*>/ /gr =~ s/<[^>]*>|ⓘ//gr;
    $text =~ s/&(lt|gt|amp|#39);/{ lt => '<', gt => '>', amp => '&', '#39' => "'" }->{$1}/ge;
    return $text =~ s/\s+/ /gr =~ s/\( /(/gr =~ s/,? \)/)/gr =~ s/^ ?(pub )?|,? ?$//gr;
}

for my $page (@pages) {
    my $html = do { local (@ARGV, $/) = $page; <> };
    my ($declaration) = $html =~ /item-decl"><code>(.*?)<\/code>/s or next;
    my ($folder, $kind, $name) = $page =~ /^\.\/(.*?)(\w+)\.(\w+)\.html$/;
    my $item = $folder =~ s/\//::/gr . $name;
    my ($own) = $html =~ /^(.*?)(?:id="(?:trait-implementations|synthetic-implementations|implementors)"|\z)/s;
    my @fields = $own =~ /id="structfield\.\w+".*?<code>(.*?)<\/code>/sg;
    my @members = $own =~ /<section id="(?:variant|method|tymethod|associated\w+)\..*?class="code-header">(.*?)<\/h\d>/sg;
    my @inner = $own =~ /id="variant\.(\w+)\.field\.\w+".*?<code>(.*?)<\/code>/sg;
    push @members, join '.', splice @inner, 0, 2 while @inner;
    my ($known) = $html =~ /^(.*?)(?:id="blanket-implementations"|\z)/s;
    my %traits = map { s/%3C/</gr =~ s/%3E/>/gr =~ s/%26/&/gr => 1 } $known =~ /<section id="impl-([^"]+)-for-$name(?:%3C[^"]*)?"/g;
    # The compiler's other automatic traits come and go with its versions.
    delete @traits{ grep /^(Structural|Freeze|Un|RefUnwind|Trivial)/, keys %traits };

    # A constant's value may change, as VERSION's does.
    $declaration =~ s/ = .*;/;/s if $kind eq 'constant';
    $lines{ $kind =~ /fn|type|constant/ ? "$item: " . text($declaration) : "$item: $kind" } = 1;
    $lines{"$item: " . text($_)} = 1 for @fields, @members;
    $lines{"$item: impl $_"} = 1 for keys %traits;

    my $is_open = $kind eq 'enum' || ($kind eq 'struct' && $declaration !~ /private fields/);
    my $is_final = $name =~ /^(Liveness|Bytes|Offset)$/;
    push @faults, "$item could not grow: make it non_exhaustive" if $is_open && !$is_final && $declaration !~ /^[^{]*non_exhaustive/;
    push @faults, map "$item\::$_ could not grow: make it non_exhaustive", grep $own =~ /id="variant\.\Q$_\E\.field\.\D/, @members
        if $kind eq 'enum';
    push @faults, "$item could not grow: seal it" if $kind eq 'trait' && $declaration !~ /Sealed/;
    push @faults, "$item cannot be made: see shared/api/src/constructors.rs"
        if $traits{Method} && !$traits{Default} && $own !~ /id="method\.(new|to)"/;
}
die map "$_\n", @faults if @faults;
print map "$_\n", sort keys %lines;
