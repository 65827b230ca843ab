<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tmc</groupId>
  <artifactId>tmc-parent</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>The Java SDK of TMC</description>

  <modules>
    <module>proto</module>
    <module>client</module>
    <module>spring-boot-starter</module>
  </modules>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>17</maven.compiler.release>
    <grpc.version>1.85.1</grpc.version>
    <!-- Generated code runs on any newer protobuf, and on no older one, so an application's own version always fits. -->
    <protoc.version>3.25.8</protoc.version>
    <spring-boot.version>4.2.0</spring-boot.version>
  </properties>

  <build>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <version>3.16.0</version>
          <configuration>
            <parameters>true</parameters>
            <proc>none</proc>
            <showWarnings>true</showWarnings>
          </configuration>
        </plugin>
        <plugin>
          <artifactId>maven-dependency-plugin</artifactId>
          <version>3.11.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-install-plugin</artifactId>
          <version>3.2.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-jar-plugin</artifactId>
          <version>3.5.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.5.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <version>3.5.6</version>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>

  <profiles>
    <!-- What scripts/test runs. It needs the tmc binary and real services, which a plain `mvn install` does not. -->
    <profile>
      <id>system</id>
      <modules>
        <module>bank</module>
        <module>benchmark</module>
        <module>tests</module>
      </modules>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-compiler-plugin</artifactId>
            <configuration>
              <compilerArgs>
                <!-- Some libraries' class files name annotations that they do not ship. -->
                <arg>-Xlint:all,-classfile,-path</arg>
                <arg>-Werror</arg>
              </compilerArgs>
            </configuration>
          </plugin>
          <plugin>
            <artifactId>maven-checkstyle-plugin</artifactId>
            <version>3.6.0</version>
            <!-- One run covers the sources and tests of all modules. -->
            <inherited>false</inherited>
            <dependencies>
              <dependency>
                <groupId>com.puppycrawl.tools</groupId>
                <artifactId>checkstyle</artifactId>
                <version>12.3.1</version>
              </dependency>
            </dependencies>
            <configuration>
              <configLocation>${project.basedir}/../../crates/testbed/java/checkstyle.xml</configLocation>
              <sourceDirectories>${project.basedir}</sourceDirectories>
              <includes>*/src/**/*.java</includes>
            </configuration>
            <executions>
              <execution>
                <phase>validate</phase>
                <goals>
                  <goal>check</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
